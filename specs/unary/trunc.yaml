name: trunc
summary: Round toward zero.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: T
semantics: y = trunc(input)
oracle: y = torch.trunc(input)
backward: [input]
