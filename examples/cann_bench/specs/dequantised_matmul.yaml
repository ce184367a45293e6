name: dequantised_matmul
dtypes:
  - {T: [float16, bfloat16], B: T}
  - {T: bfloat16, B: float32}
inputs:
  x: T[M, K]
  weight: int8[K, N]
  scale: T[N|1]
  offset: {type: "T[N|1]", default: 0}
  bias: {type: "B[N]", default: 0}
outputs: {y: "T[M, N]"}
semantics: y = dot(x, cast(cast(weight, float32) + offset, T) * scale, K) + bias
