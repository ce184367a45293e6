name: store_kv_cache
summary: Write each token's key and value into its slot of a paged cache, given as `cache.view(-1, heads, D)`. A negative slot is padding.
source: torch_npu.npu_scatter_pa_kv_cache with cache_mode="Norm", as vllm-ascend calls it
dtypes:
  T: [float16, bfloat16, float32, int8]
  I: [int32, int64]
inputs:
  key: T[N, heads, D]
  value: T[N, heads, D]
  key_cache: T[S, heads, D]
  value_cache: T[S, heads, D]
  slots: {type: "I[N]", range: [-1, S], unique: true}
outputs:
  new_key_cache: {updates: key_cache}
  new_value_cache: {updates: value_cache}
semantics: |
  new_key_cache = scatter(key_cache, S, slots, key, where=slots >= 0)
  new_value_cache = scatter(value_cache, S, slots, value, where=slots >= 0)
oracle: |
  real = slots >= 0
  new_key_cache = key_cache.index_copy(0, slots[real].long(), key[real])
  new_value_cache = value_cache.index_copy(0, slots[real].long(), value[real])
