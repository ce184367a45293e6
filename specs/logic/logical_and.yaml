name: logical_and
summary: Whether both elements are nonzero.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: bool
semantics: y = logical_and(input, other)
oracle: y = torch.logical_and(input, other)
