name: split_qkv_norm_rope
summary: Split into heads, and give queries and keys a norm, a bias and a rotary embedding that may be partial.
dtypes:
  T: [float16, bfloat16, float32]
axes: {head_dim: {max: 1024}, R: {max: 512}}
inputs:
  input: T[N, (Hq, head_dim) + (kv_heads, head_dim) + (kv_heads, head_dim)]
  cos_sin_cache: T[P, (2, R)]
  positions: int64[N]
  q_weight: T[head_dim]
  k_weight: T[head_dim]
  q_bias: {type: "T[head_dim]", default: 0}
  k_bias: {type: "T[head_dim]", default: 0}
attrs:
  kv_heads: {type: int, after: k_weight}
  head_dim: {type: int, after: k_weight}
  eps: {type: float, after: k_weight}
outputs:
  q: T[N, (Hq, head_dim)]
  k: T[N, (kv_heads, head_dim)]
  v: T[N, (kv_heads, head_dim)]
semantics: |
  raw_q, raw_k, v = split(input)
  q = turn_head(rms_norm(raw_q, q_weight, eps, H=head_dim) + q_bias, cos_sin_cache[positions], D=head_dim)
  k = turn_head(rms_norm(raw_k, k_weight, eps, H=head_dim) + k_bias, cos_sin_cache[positions], D=head_dim)
