name: logical_not
summary: Whether an element is zero.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: bool
semantics: y = logical_not(input)
oracle: y = torch.logical_not(input)
