name: store_kv_prefix
summary: Store the keys and values of the tokens that each request commits.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  dst_k: T[S, Hk, Dk]
  dst_v: T[S, Hv, Dv]
  src_k: T[(B, W), Hk, Dk]
  src_v: T[(B, W), Hv, Dv]
  loc_2d: int64[B, W]
  commit_lens: int32[B]
outputs:
  new_k: {updates: dst_k}
  new_v: {updates: dst_v}
semantics: |
  new_k = scatter(dst_k, S, loc_2d, src_k, where=index(W) < commit_lens)
  new_v = scatter(dst_v, S, loc_2d, src_v, where=index(W) < commit_lens)
