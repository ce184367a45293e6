name: rope_qk_halves
summary: Rotary embedding of queries and keys, with angles for each token, which pairs the halves of a head.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  query: T[N, Hq, (2, R) + Rest]
  key: T[N, Hk, (2, R) + Rest]
  cos_sin: T[N, (2, R)]
outputs:
  turned_query: T[N, Hq, (2, R) + Rest]
  turned_key: T[N, Hk, (2, R) + Rest]
semantics: |
  cos, sin = unbind(cos_sin)
  q, q_rest = split(query)
  q_low, q_high = unbind(q)
  turned_query = cat(stack(q_low * cos - q_high * sin, q_high * cos + q_low * sin), q_rest)
  k, k_rest = split(key)
  k_low, k_high = unbind(k)
  turned_key = cat(stack(k_low * cos - k_high * sin, k_high * cos + k_low * sin), k_rest)
