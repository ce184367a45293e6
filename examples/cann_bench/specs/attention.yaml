name: attention
dtypes: {T: [float16, bfloat16]}
axes: {D: {max: 256}, E: {max: 256}}
inputs:
  q: T[B, Q, (H, G), D]
  k: T[B, K, H, D]
  v: T[B, K, H, E]
attrs: {scale: float, is_causal: bool}
outputs: {y: "T[B, Q, (H, G), E]"}
semantics: |
  seen = ~is_causal | (index(K) <= index(Q) + (size(K) - size(Q)))
  y = attend(where(seen, dot(q, k, D) * scale, -inf), v)
