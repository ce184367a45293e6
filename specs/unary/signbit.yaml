name: signbit
summary: Whether the sign bit is set, as it is in -0.0.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: bool
semantics: y = signbit(input)
oracle: y = torch.signbit(input)
