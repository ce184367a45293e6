name: cummin
summary: Running minima along an axis, each with the last index at which it was met.
dtypes:
  T: [float16, bfloat16, float32, int32, int64]
inputs:
  input: T[..., L@dim]
attrs:
  dim: {type: axis}
outputs:
  values: T[..., L@dim]
  indices: int64[..., L@dim]
semantics: values, indices = cummin(input, L)
oracle: values, indices = torch.cummin(input, dim)
backward: [input]
