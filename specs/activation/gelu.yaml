name: gelu
summary: Gaussian error linear unit.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = gelu(input)
oracle: y = torch.nn.functional.gelu(input)
backward: [input]
