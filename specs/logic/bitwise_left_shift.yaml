name: bitwise_left_shift
summary: Shift left. A count that is negative or past the width gives 0.
dtypes:
  T: [uint8, int8, int16, int32, int64]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = input << other
oracle: y = torch.bitwise_left_shift(input, other)
