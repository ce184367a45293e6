name: softplus
summary: A smooth ReLU, linear once beta * input passes the threshold.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
attrs:
  beta: {type: float, default: 1.0}
  threshold: {type: float, default: 20.0}
outputs:
  y: T
semantics: y = softplus(input, beta, threshold)
oracle: y = torch.nn.functional.softplus(input, beta, threshold)
backward: [input]
