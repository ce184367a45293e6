name: steady_matmul
summary: A matrix product with a bias, whose rows do not depend on the batch.
batch_invariant: true
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[M, K]
  y: T[K, N]
  bias: {type: "T[N]", default: 0}
outputs:
  output: T[M, N]
semantics: output = dot(x, y, K) + bias
