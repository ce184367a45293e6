name: latent_queries
inputs:
  x: bfloat16[B, S, X]
  down: bfloat16[X, C]
  gain: bfloat16[C]
  up: bfloat16[C, N, D]
  up_rope: bfloat16[C, N, (2, R)]
  absorb: bfloat16[N, D, L]
  cosine: bfloat16[B, S, (2, R)]
  sine: bfloat16[B, S, (2, R)]
attrs: {eps: float}
outputs:
  query: bfloat16[B, S, N, L]
  query_rope: bfloat16[B, S, N, (2, R)]
semantics: |
  latent = rms_norm(dot(x, down, X), gain, eps, H=C)
  query = dot(dot(latent, up, C, dtype=float32), absorb, D, dtype=float32)
  a, b = unbind(dot(latent, up_rope, C, dtype=float32))
  query_rope = stack(a, b) * cosine + stack(-b, a) * sine
