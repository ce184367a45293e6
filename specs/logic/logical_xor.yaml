name: logical_xor
summary: Whether exactly one of two elements is nonzero.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: bool
semantics: y = logical_xor(input, other)
oracle: y = torch.logical_xor(input, other)
