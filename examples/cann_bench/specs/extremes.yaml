name: extremes
summary: The k largest or smallest along an axis.
dtypes: {T: [float16, bfloat16, float32, uint8, int8, int32, int64]}
inputs: {x: "T[..., A@dim]"}
attrs:
  k: {type: int, min: 0, max: A}
  dim: {type: axis}
  largest: {type: bool}
outputs: {y: "T[..., k@dim]", indices: "int64[..., k@dim]"}
semantics: |
  mirrored = -x if T in (float16, bfloat16, float32) else ~x
  best, indices = topk(where(largest, x, mirrored), A, k)
  y = where(largest, best, -best if T in (float16, bfloat16, float32) else ~best)
