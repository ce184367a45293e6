name: rope_qk_mqa
summary: Rotary embedding of queries and keys, with angles for each token.
dtypes:
  T: [float16, bfloat16, float32]
axes: {D: {max: 1024}, R: {max: 512}}
inputs:
  query: T[N, Hq, D]
  key: T[N, Hk, D]
  cos_sin: T[N, (2, R)]
attrs:
  rotary_dim: int  # the width of cos_sin
  is_neox_style: bool
outputs:
  turned_query: T[N, Hq, D]
  turned_key: T[N, Hk, D]
semantics: |
  turned_query = turn_head(query, cos_sin, is_neox_style)
  turned_key = turn_head(key, cos_sin, is_neox_style)
