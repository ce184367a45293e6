name: index_add
summary: A copy of input in which each index names the slice to which one of source is added, times alpha.
dtypes:
  T: [float16, bfloat16, float32, int32, int64]
  I: [int32, int64]
inputs:
  input: T[..., A@dim]
  index: {type: "I[M]", range: [0, A]}
  source: T[..., M@dim]
attrs:
  dim: {type: axis, after: input}
  alpha: {type: T, default: 1}
outputs:
  y: T[..., A@dim]
semantics: y = scatter_add(input, A, index, source * alpha)
oracle: y = torch.index_add(input, dim, index, source * alpha)
backward: [input, source]
