name: argmax
summary: Index of the first largest element along an axis, or in the flattened input. NaN wins.
dtypes:
  T: [uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
attrs:
  dim: {type: axis, default: null}
  keepdim: {type: bool, default: false}
outputs:
  y: int64
semantics: y = argmax(input, dim, keepdim)
oracle: y = torch.argmax(input, dim, keepdim)
