name: floor
summary: Round down.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = floor(input)
oracle: y = torch.floor(input)
backward: [input]
