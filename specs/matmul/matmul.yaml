name: matmul
summary: The product of two matrices, or of two batches that broadcast. A vector needs `unsqueeze` first.
source: torch.matmul
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[...|1, M, K]
  other: T[...|1, K, N]
outputs:
  y: T[..., M, N]
semantics: y = dot(input, other, K)
oracle: y = torch.matmul(input, other)
backward: [input, other]
