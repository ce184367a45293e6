name: scatter_add
summary: A copy of input with each element of src added where its index says.
dtypes:
  T: [float16, bfloat16, float32, int32, int64]
  I: [int32, int64]
inputs:
  input: T[..., A@dim]
  index: {type: "I[..., M@dim]", range: [0, A]}
  src: T[..., M@dim]
attrs:
  dim: {type: axis, after: input}
outputs:
  y: T[..., A@dim]
semantics: y = scatter_add(input, A, index, src)
oracle: y = torch.scatter_add(input, dim, index.long(), src)
backward: [input, src]
