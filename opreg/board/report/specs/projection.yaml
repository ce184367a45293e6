name: projection
summary: A matrix product on the cube cores, and vector work on its result.
inputs:
  x: float16[M, K]
  weight: float16[N, K]
  bias: float16[N]
outputs:
  y: float16[M, N]
semantics: y = relu(dot(x, weight, K) + bias)
oracle: y = torch.relu(x @ weight.T + bias)
