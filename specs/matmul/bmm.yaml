name: bmm
summary: The product of each pair of matrices in two batches.
source: torch.bmm
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[B, M, K]
  mat2: T[B, K, N]
outputs:
  y: T[B, M, N]
semantics: y = dot(input, mat2, K)
oracle: y = torch.bmm(input, mat2)
backward: [input, mat2]
