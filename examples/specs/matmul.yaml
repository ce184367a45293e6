name: matmul
summary: The product of two matrices.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  a: T[M, K]
  b: T[K, N]
outputs:
  c: T[M, N]
oracle: c = a @ b
