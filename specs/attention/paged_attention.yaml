name: paged_attention
summary: One query for each sequence, against its keys in a paged cache. Pages and slots past `context_lens` may hold anything. An empty context gives zeros.
source: torch_npu._npu_paged_attention, as vllm-ascend calls it
dtypes:
  T: [float16, bfloat16]
axes:
  P: {max: 262144}  # so that a position fits int32
  S: {max: 4096}
  D: {max: 256}
  E: {max: 256}
inputs:
  query: T[B, (H, G), D]
  key_cache: T[N, S, H, D]
  value_cache: T[N, S, H, E]
  block_table: {type: "int32[B, P]", range: [0, N]}
  context_lens: {type: "int32[B]", range: [0, P * S + 1]}
attrs:
  scale: {type: float}
outputs:
  y: T[B, (H, G), E]
semantics: |
  is_used = index(P) * size(S) < context_lens
  seen = index((P, S)) < context_lens
  keys = gather(key_cache, N, block_table, where=is_used)
  values = where(seen, gather(value_cache, N, block_table, where=is_used), 0)
  scores = where(seen, dot(query, keys, D) * scale, -inf)
  peak = amax(scores, (P, S))
  weights = exp(scores - where(peak == -inf, 0, peak))
  y = dot(weights, values, (P, S)) / where(peak == -inf, 1, sum(weights, (P, S)))
oracle: |
  y = query.new_zeros(*query.shape[:2], value_cache.shape[3])
  head = torch.arange(query.shape[1]) // (query.shape[1] // key_cache.shape[2])
  for b, length in enumerate(context_lens):
      pages = block_table[b, : -(-length // key_cache.shape[1])]
      k, v = (cache[pages].flatten(0, 1)[:length, head].transpose(0, 1) for cache in (key_cache, value_cache))
      y[b] = (torch.ops.aten._safe_softmax(query[b, :, None] @ k.mT * scale, -1) @ v)[:, 0]
backward: [query, key_cache, value_cache]
