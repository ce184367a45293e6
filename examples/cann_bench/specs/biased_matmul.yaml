name: biased_matmul
dtypes:
  - {T: [float16, bfloat16, float32], B: T}
  - {T: [float16, bfloat16], B: float32}
inputs:
  x: T[M, K]
  weight: T[K, N]
  bias: {type: "B[N]", default: 0}
outputs: {y: "T[M, N]"}
semantics: y = dot(x, weight, K) + bias
