name: bitwise_not
summary: Bitwise NOT.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64]
inputs:
  input: T
outputs:
  y: T
semantics: y = ~input
oracle: y = torch.bitwise_not(input)
