name: ceil
summary: Round up.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = ceil(input)
oracle: y = torch.ceil(input)
backward: [input]
