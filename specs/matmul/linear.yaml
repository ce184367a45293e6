name: linear
summary: A fully connected layer.
source: torch.nn.functional.linear
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[..., K]
  weight: T[N, K]
  bias: {type: "T[N]", default: 0}
outputs:
  y: T[..., N]
semantics: y = dot(input, weight, K) + bias
oracle: y = torch.nn.functional.linear(input, weight, bias)
backward: [input, weight, bias]
