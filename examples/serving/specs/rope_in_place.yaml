name: rope_in_place
summary: Rotary embedding by position of the first channels of queries and keys, in place.
dtypes:
  T: [float16, bfloat16, float32]
axes: {D: {max: 1024}, R: {max: 512}}
inputs:
  q: T[N, Hq, D]
  k: T[N, Hk, D]
  cos_sin_cache: T[P, (2, R)]
  positions: int64[N]
attrs:
  rope_dim: int
  is_neox_style: {type: bool, default: true}
outputs:
  new_q: {updates: q}
  new_k: {updates: k}
semantics: |
  channel = index(rope_dim)
  new_q = scatter(q, D, channel, gather(turn_head(q, cos_sin_cache[positions], is_neox_style), D, channel))
  new_k = scatter(k, D, channel, gather(turn_head(k, cos_sin_cache[positions], is_neox_style), D, channel))
