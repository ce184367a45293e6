name: eq
summary: Whether input equals other.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  other: T
outputs:
  y: bool
semantics: y = input == other
oracle: y = torch.eq(input, other)
cases:
  - {input: [3], other: [3]}
  - {input: [37], other: [37]}
  - {input: [781], other: [781]}
  # 32 and 256 bytes, at each element size
  - {input: [4], other: [4]}
  - {input: [8], other: [8]}
  - {input: [16], other: [16]}
  - {input: [32], other: [32]}
  - {input: [64], other: [64]}
  - {input: [128], other: [128]}
  - {input: [256], other: [256]}
