name: where
summary: Take input where the condition holds, and other elsewhere.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  condition: bool
  input: T
  other: T
outputs:
  y: T
semantics: y = where(condition, input, other)
oracle: y = torch.where(condition, input, other)
backward: [input, other]
