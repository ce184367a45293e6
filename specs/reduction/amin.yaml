name: amin
summary: Smallest element along an axis, or of all.
dtypes:
  T: [bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32]
inputs:
  input: T
attrs:
  dim: {type: axis, default: null}
  keepdim: {type: bool, default: false}
outputs:
  y: T
semantics: y = amin(input, dim, keepdim)
oracle: y = torch.amin(input, dim, keepdim)
backward: [input]
