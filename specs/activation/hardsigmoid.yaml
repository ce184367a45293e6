name: hardsigmoid
summary: Piecewise linear sigmoid.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = hardsigmoid(input)
oracle: y = torch.nn.functional.hardsigmoid(input)
backward: [input]
