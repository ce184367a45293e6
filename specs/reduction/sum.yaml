name: sum
summary: Sum along an axis, or over all. Bools and integers sum to int64.
dtypes:
  - {T: [float16, bfloat16, float32], U: T}
  - {T: [bool, uint8, int8, int16, int32, int64], U: int64}
inputs:
  input: T
attrs:
  dim: {type: axis, default: null}
  keepdim: {type: bool, default: false}
outputs:
  y: U
semantics: y = sum(cast(input, U), dim, keepdim)
oracle: y = torch.sum(input, dim, keepdim)
backward: [input]
