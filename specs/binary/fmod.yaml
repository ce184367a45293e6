name: fmod
summary: Remainder with the sign of the dividend.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
semantics: y = fmod(input, other)
# PyTorch raises on an integer division by zero, where this op may give any value.
oracle: |
  divisor = other if other.is_floating_point() else other.masked_fill(other == 0, 1)
  y = torch.fmod(input, divisor)
backward: [input, other]
