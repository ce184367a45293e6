name: take_along
dtypes:
  T: [float16, bfloat16, float32, int8, int32, int64]
  I: [int32, int64]
inputs:
  x: T[..., A@dim]
  positions: I[..., M@dim]
attrs: {dim: axis}
outputs: {y: "T[..., M@dim]"}
semantics: y = gather(x, A, positions)
