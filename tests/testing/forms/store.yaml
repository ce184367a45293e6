name: store
dtypes: {T: [float16, float32]}
inputs:
  cache: T[S, D]
  slots: {type: "int32[N]", range: [-1, S], unique: true}
  key: T[N, D]
outputs:
  new: {updates: cache}
semantics: new = scatter(cache, S, slots, key, where=slots >= 0)
oracle: new = cache.index_copy(0, slots[slots >= 0].long(), key[slots >= 0])
