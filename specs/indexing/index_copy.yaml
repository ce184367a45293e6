name: index_copy
summary: A copy of input in which each index names the slice that one of source replaces.
dtypes:
  - {T: [float16, bfloat16, float32, int32, int64], I: [int32, int64]}
  - {T: [bool, uint8, int8, int16], I: int64}
inputs:
  input: T[..., A@dim]
  index: {type: "I[M]", range: [0, A], unique: true}
  source: T[..., M@dim]
attrs:
  dim: {type: axis, after: input}
outputs:
  y: T[..., A@dim]
semantics: y = scatter(input, A, index, source)
oracle: y = torch.index_copy(input, dim, index.long(), source)
backward: [input, source]
