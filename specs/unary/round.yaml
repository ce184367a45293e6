name: round
summary: Round to the nearest integer, ties to even.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = round(input)
oracle: y = torch.round(input)
backward: [input]
