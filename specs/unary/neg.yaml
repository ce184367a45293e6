name: neg
summary: Negation.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = -input
oracle: y = torch.neg(input)
backward: [input]
