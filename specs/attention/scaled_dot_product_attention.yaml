name: scaled_dot_product_attention
summary: Attention, with a mask that is bool or is added. `is_causal` starts the diagonal at the top left. A query that sees no key gives zeros. Query heads may share key heads whatever `enable_gqa` says.
source: torch.nn.functional.scaled_dot_product_attention
dtypes:
  - {T: [float16, bfloat16, float32], M: bool}
  - {T: [float16, bfloat16, float32], M: T}
axes:
  D: {max: 256}
  E: {max: 256}
inputs:
  query: T[...|1, (H, G), L, D]
  key: T[...|1, H, S, D]
  value: T[...|1, H, S, E]
  attn_mask: {type: "M[...|1, (H, G)|1, L|1, S|1]", default: 1}
attrs:
  dropout_p: {type: float, default: 0, choices: [0]}
  is_causal: {type: bool, default: false}
  scale: {type: float, default: null}
  enable_gqa: {type: bool, default: false}
outputs:
  y: T[..., (H, G), L, E]
semantics: |
  plain = dot(query, key, D) * (rsqrt(maximum(size(D), 1)) if scale is None else scale)
  in_time = ~is_causal | (index(S) <= index(L))
  scores = where(in_time & attn_mask, plain, -inf) if M == bool else where(in_time, plain + attn_mask, -inf)
  peak = amax(scores, S)
  weights = exp(scores - where(peak == -inf, 0, peak))
  y = dot(weights, value, S) / where(peak == -inf, 1, sum(weights, S))
oracle: |
  # PyTorch's own adds -inf to a hidden score, and so lets a NaN there through.
  head = torch.arange(query.shape[-3]) // (query.shape[-3] // key.shape[-3])
  scores = query @ key[..., head, :, :].mT * (query.shape[-1] ** -0.5 if scale is None else scale)
  if attn_mask is not None:
      scores = scores.where(attn_mask, -math.inf) if M == torch.bool else scores + attn_mask
  if is_causal:
      scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -math.inf)
  y = torch.ops.aten._safe_softmax(scores, -1) @ value[..., head, :, :]
backward: [query, key, value, attn_mask]
