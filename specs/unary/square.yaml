name: square
summary: Square.
dtypes:
  - {T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32], U: T}
  - {T: [bool], U: int64}
inputs:
  input: T
outputs:
  y: U
semantics: y = square(cast(input, U))
oracle: y = torch.square(input)
backward: [input]
