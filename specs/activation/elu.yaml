name: elu
summary: Exponential linear unit.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
attrs:
  alpha: {type: float, default: 1.0}
outputs:
  y: T
semantics: y = elu(input, alpha)
oracle: y = torch.nn.functional.elu(input, alpha)
backward: [input]
