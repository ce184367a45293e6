name: sinks_attention
summary: Paged attention in a sliding window, with a score for each head that takes weight and has no value.
dtypes:
  T: [float16, bfloat16]
axes: {P: {max: 262144}, S: {max: 4096}, D: {max: 256}}
inputs:
  query: T[B, (k_head_num, G, D)]
  k_cache: T[N, S, k_head_num, D]
  v_cache: T[N, S, k_head_num, D]
  sinks: T[(k_head_num, G)]
  block_tables: int32[B, P]
  context_lens: int32[B]
attrs:
  scale: float
  sliding_window_size: {type: int, min: -1}
  q_head_num: int
  k_head_num: int
outputs:
  output: T[B, (k_head_num, G, D)]
semantics: |
  first = where(sliding_window_size == -1, 0, context_lens - sliding_window_size)
  is_used = index(P) * size(S) < context_lens
  seen = (first <= index((P, S))) & (index((P, S)) < context_lens)
  values = where(seen, gather(v_cache, N, block_tables, where=is_used), 0)
  scores = where(seen, dot(query, gather(k_cache, N, block_tables, where=is_used), D) * scale, -inf)
  peak = maximum(amax(scores, (P, S)), sinks)
  weights = exp(scores - peak)
  output = dot(weights, values, (P, S)) / (sum(weights, (P, S)) + exp(sinks - peak))
