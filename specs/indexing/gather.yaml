name: gather
summary: Read one element for each index, along an axis. On the other axes, index has the extents of input.
dtypes:
  - {T: [float16, bfloat16, float32, int32, int64], I: [int32, int64]}
  - {T: [bool, uint8, int8, int16], I: int64}
inputs:
  input: T[..., A@dim]
  index: {type: "I[..., M@dim]", range: [0, A]}
attrs:
  dim: {type: axis, after: input}
outputs:
  y: T[..., M@dim]
semantics: y = gather(input, A, index)
oracle: y = torch.gather(input, dim, index.long())
backward: [input]
