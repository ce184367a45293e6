name: pow
summary: Elementwise power.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  exponent: T
outputs:
  y: T
semantics: y = pow(input, exponent)
oracle: y = torch.pow(input, exponent)
backward: [input, exponent]
