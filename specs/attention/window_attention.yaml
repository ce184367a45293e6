name: window_attention
summary: Causal attention over the last `window` keys, with capped scores if `softcap` is positive. A head's sink is one more score, with no value.
source: sgl-kernel-npu's attention_sinks_triton for the window and sinks, and flash_attn_func's `softcap`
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
  sinks: {type: "T[(H, G)]", default: -.inf}
attrs:
  scale: {type: float}
  window: {type: int, min: 1, max: 1073741824}
  softcap: {type: float, default: 0, min: 0}
outputs:
  y: T[B, (H, G), Q, E]
semantics: |
  own_key = index(Q) + (size(K) - size(Q))
  seen = (index(K) <= own_key) & (index(K) > own_key - window)
  plain = dot(query, key, D) * scale
  scores = where(seen, where(softcap > 0, softcap * tanh(plain * (1 / softcap)), plain), -inf)
  peak = maximum(amax(scores, K), sinks)
  weights = exp(scores - peak)
  y = dot(weights, value, K) / (sum(weights, K) + exp(sinks - peak))
oracle: |
  head = torch.arange(query.shape[1]) // (query.shape[1] // key.shape[1])
  age = torch.arange(-query.shape[2], 0)[:, None] - torch.arange(-key.shape[2], 0)
  scores = query @ key[:, head].mT * scale
  if softcap:
      scores = (scores / softcap).tanh() * softcap
  scores = scores.masked_fill((age < 0) | (age >= window), -math.inf)
  sink = torch.zeros_like(scores[..., :1]) + (-math.inf if sinks is None else sinks[:, None, None])
  y = torch.cat([scores, sink], -1).softmax(-1)[..., :-1] @ value[:, head]
backward: [query, key, value, sinks]
cases:
  - {query: [1, 2, 150, 16], key: [1, 1, 300, 16], value: [1, 1, 300, 16], scale: 1, window: 140, softcap: 5}
