name: scaled_int8_matmul
summary: An int32 bias comes before the scales, and a float one after them.
dtypes:
  - {T: [float16, bfloat16], S: [float32, bfloat16], B: int32}
  - {T: [float16, bfloat16], S: [float32, bfloat16], B: T}
  - {T: [float16, bfloat16], S: [float32, bfloat16], B: float32}
inputs:
  a: int8[...|1, M, K]
  b: int8[...|1, K, N]
  scale: S[N|1]
  offset: {type: "float32[N|1]", default: 0}
  row_scale: {type: "float32[...|1, M]", default: 1}
  bias: {type: "B[N]", default: 0}
attrs:
  dtype: {type: dtype, sets: T}
outputs: {y: "T[..., M, N]"}
semantics: |
  total = dot(a, b, K) + bias if B == int32 else dot(a, b, K)
  scaled = (cast(total, float32) * scale + offset) * row_scale
  y = scaled if B == int32 else scaled + bias
