name: std
summary: Standard deviation along an axis, or over all.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
attrs:
  dim: {type: axis, default: null}
  correction: {type: float, default: 1}
  keepdim: {type: bool, default: false}
outputs:
  y: T
semantics: y = sqrt(var(input, dim, correction, keepdim))
oracle: y = torch.std(input, dim, correction=correction, keepdim=keepdim)
backward: [input]
