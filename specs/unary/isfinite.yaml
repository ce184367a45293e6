name: isfinite
summary: Whether an element is neither NaN nor infinite.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
outputs:
  y: bool
semantics: y = isfinite(input)
oracle: y = torch.isfinite(input)
