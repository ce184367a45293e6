name: split_qkv_rms_norm_rope
summary: Split a packed projection into heads, and give each query and key head an RMS norm and a rotary embedding.
source: split_qkv_rmsnorm_rope in vllm-ascend, where the whole head turns and there is no bias
dtypes:
  T: [float16, bfloat16, float32]
  I: [int32, int64]
inputs:
  qkv: T[N, (Hq, 2, R) + (kv_heads, 2, R) + (kv_heads, 2, R)]
  q_weight: T[(2, R)]
  k_weight: T[(2, R)]
  positions: {type: "I[N]", range: [0, P]}
  cos_sin_cache: T[P, (2, R)]
attrs:
  kv_heads: {type: int, min: 1}
  eps: {type: float, default: 1e-6, min: 0}
outputs:
  q: T[N, Hq, (2, R)]
  k: T[N, kv_heads, (2, R)]
  v: T[N, kv_heads, (2, R)]
semantics: |
  raw_q, raw_k, v = split(qkv)
  cos, sin = unbind(cos_sin_cache[positions])

  q_squares, more_q_squares = unbind(raw_q * raw_q)
  q_low, q_high = unbind(raw_q * rsqrt(mean(q_squares + more_q_squares, R) * 0.5 + eps) * q_weight)
  q = stack(q_low * cos - q_high * sin, q_high * cos + q_low * sin)

  k_squares, more_k_squares = unbind(raw_k * raw_k)
  k_low, k_high = unbind(raw_k * rsqrt(mean(k_squares + more_k_squares, R) * 0.5 + eps) * k_weight)
  k = stack(k_low * cos - k_high * sin, k_high * cos + k_low * sin)
oracle: |
  d = len(q_weight)
  heads = qkv.unflatten(-1, (qkv.shape[-1] // d, d))
  q, k, v = heads.split((heads.shape[1] - 2 * kv_heads, kv_heads, kv_heads), 1)
  cos, sin = cos_sin_cache[positions.long(), None].chunk(2, -1)
  def turned(x, weight):
      low, high = torch.nn.functional.rms_norm(x, (d,), weight, eps).chunk(2, -1)
      return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)
  q, k = turned(q, q_weight), turned(k, k_weight)
backward: [qkv, q_weight, k_weight, cos_sin_cache]
