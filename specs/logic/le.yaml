name: le
summary: Whether input is at most other.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: bool
semantics: y = input <= other
oracle: y = torch.le(input, other)
