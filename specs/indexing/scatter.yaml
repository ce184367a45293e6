name: scatter
summary: A copy of input with each element of src written where its index says. Of equal indices, any one wins.
dtypes:
  - {T: [float16, bfloat16, float32, int32, int64], I: [int32, int64]}
  - {T: [bool, uint8, int8, int16], I: int64}
inputs:
  input: T[..., A@dim]
  index: {type: "I[..., M@dim]", range: [0, A], unique: true}
  src: T[..., M@dim]
attrs:
  dim: {type: axis, after: input}
outputs:
  y: T[..., A@dim]
semantics: y = scatter(input, A, index, src)
oracle: y = torch.scatter(input, dim, index.long(), src)
backward: [input, src]
