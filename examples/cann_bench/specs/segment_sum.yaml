name: segment_sum
dtypes:
  T: [float16, bfloat16, float32, int32, int64]
  I: [int32, int64]
inputs:
  data: T[N, ...]
  ids: I[N]
attrs:
  segments: {type: int, min: 0}
outputs: {y: "T[segments, ...]"}
semantics: y = scatter_add(0, segments, ids, data)
