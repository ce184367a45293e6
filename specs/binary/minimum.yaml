name: minimum
summary: The smaller of two elements, or NaN if either is.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = minimum(input, other)
oracle: y = torch.minimum(input, other)
backward: [input, other]
