name: bitwise_right_shift
summary: Arithmetic shift right. A count that is negative or past the width leaves only the sign.
dtypes:
  T: [uint8, int8, int16, int32, int64]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = input >> other
oracle: y = torch.bitwise_right_shift(input, other)
