name: mean
summary: Mean along an axis, or over all.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
attrs:
  dim: {type: axis, default: null}
  keepdim: {type: bool, default: false}
outputs:
  y: T
semantics: y = mean(input, dim, keepdim)
oracle: y = torch.mean(input, dim, keepdim)
backward: [input]
