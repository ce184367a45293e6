name: cumsum
summary: Running sums along an axis. Those of integers are int64.
dtypes:
  - {T: [float16, bfloat16, float32], U: T}
  - {T: [bool, uint8, int8, int16, int32, int64], U: int64}
inputs:
  input: T[..., L@dim]
attrs:
  dim: {type: axis}
outputs:
  y: U[..., L@dim]
semantics: y = cumsum(cast(input, U), L)
oracle: y = torch.cumsum(input, dim)
backward: [input]
