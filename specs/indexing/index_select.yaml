name: index_select
summary: Read one slice for each index, along an axis.
dtypes:
  - {T: [float16, bfloat16, float32, int32, int64], I: [int32, int64]}
  - {T: [bool, uint8, int8, int16], I: int64}
inputs:
  input: T[..., A@dim]
  index: {type: "I[M]", range: [0, A]}
attrs:
  dim: {type: axis, after: input}
outputs:
  y: T[..., M@dim]
semantics: y = gather(input, A, index)
oracle: y = torch.index_select(input, dim, index)
backward: [input]
