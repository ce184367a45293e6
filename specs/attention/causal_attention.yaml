name: causal_attention
summary: Attention in which each query sees the keys up to its own. The queries are the last of the sequence, as in decoding.
source: flash_attn_func with `causal=True`, in PyTorch's layout. G query heads share each of H key heads
dtypes:
  T: [float16, bfloat16]
axes:
  Q: {max: 268435456}  # so that positions and their differences fit int32
  K: {max: 268435456}
  D: {max: 256}
  E: {max: 256}
inputs:
  query: T[B, (H, G), Q, D]
  key: T[B, H, K, D]
  value: T[B, H, K, E]
attrs:
  scale: {type: float}
outputs:
  y: T[B, (H, G), Q, E]
semantics: |
  own_key = index(Q) + (size(K) - size(Q))
  scores = where(index(K) <= own_key, dot(query, key, D) * scale, -inf)
  y = dot(softmax(scores, K), value, K)
oracle: |
  head = torch.arange(query.shape[1]) // (query.shape[1] // key.shape[1])
  ahead = torch.arange(-key.shape[2], 0) > torch.arange(-query.shape[2], 0)[:, None]
  scores = (query @ key[:, head].mT * scale).masked_fill(ahead, -math.inf)
  y = scores.softmax(-1) @ value[:, head]
backward: [query, key, value]
