name: scans
dtypes: {T: [float16, int32]}
inputs: {x: "T[N, L]"}
outputs: {sums: "T[N, L]", peaks: "T[N, L]", places: "int64[N, L]"}
semantics: |
  sums = cumsum(x, L)
  peaks, places = cummax(x, L)
oracle: |
  sums = x.cumsum(-1, dtype=x.dtype)
  peaks, places = x.cummax(-1)
