name: chosen_attention
summary: Each query sees its own list of keys. The lists become a mask, so this does a dense attention's work.
dtypes: {T: [float16, bfloat16]}
inputs:
  q: T[B, Q, (H, G), D]
  k: T[B, K, H, D]
  v: T[B, K, H, E]
  chosen: int32[B, Q, H, S]
attrs: {scale: float, is_causal: bool}
outputs: {y: "T[B, Q, (H, G), E]"}
semantics: |
  is_chosen = scatter(cast(0 * amin(chosen, S), bool), K, chosen, True)
  seen = is_chosen & (~is_causal | (index(K) <= index(Q) + (size(K) - size(Q))))
  y = attend(where(seen, dot(q, k, D) * scale, -inf), v)
