name: bitwise_and
summary: Bitwise AND.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = input & other
oracle: y = torch.bitwise_and(input, other)
