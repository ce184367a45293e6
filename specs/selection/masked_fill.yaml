name: masked_fill
summary: Replace the elements where the mask is true with a value.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
  mask: bool
attrs:
  value: {type: T}
outputs:
  y: T
semantics: y = where(mask, value, input)
oracle: y = torch.masked_fill(input, mask, value)
backward: [input]
