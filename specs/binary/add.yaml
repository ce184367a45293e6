name: add
summary: Elementwise sum.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: T
broadcast: axis
semantics: y = input + other
oracle: y = torch.add(input, other)
backward: [input, other]
cases:
  - {input: [100, 32], other: [100, 32]}
  - {input: [100, 32, 10], other: [32], axis: 1}
  - {input: [100, 32, 10, 1], other: [32, 10], axis: 1}
