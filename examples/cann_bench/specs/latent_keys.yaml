name: latent_keys
inputs:
  x: bfloat16[B, S, X]
  weight: bfloat16[X, L + (2, R)]
  gain: bfloat16[L]
  cosine: bfloat16[B, S, (2, R)]
  sine: bfloat16[B, S, (2, R)]
attrs: {eps: float}
outputs:
  latent: bfloat16[B, S, L]
  key_rope: bfloat16[B, S, (2, R)]
semantics: |
  down, rope = split(weight)
  latent = rms_norm(dot(x, down, X), gain, eps, H=L)
  a, b = unbind(dot(x, rope, X))
  key_rope = stack(a, b) * cosine + stack(-b, a) * sine
