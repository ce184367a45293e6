name: latent_attention
summary: Its heads are too wide for one tile, so the scores go through memory.
dtypes: {T: [float16, bfloat16]}
inputs:
  q: T[B, Q, (H, G), D]
  q_rope: T[B, Q, (H, G), R]
  k: T[B, K, H, D]
  k_rope: T[B, K, H, R]
  v: T[B, K, H, E]
attrs: {scale: float, is_causal: bool}
outputs: {y: "T[B, Q, (H, G), E]"}
semantics: |
  seen = ~is_causal | (index(K) <= index(Q) + (size(K) - size(Q)))
  y = attend(where(seen, (dot(q, k, D) + dot(q_rope, k_rope, R)) * scale, -inf), v)
