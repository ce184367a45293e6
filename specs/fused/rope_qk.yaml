name: rope_qk
summary: Rotary embedding by position of queries and keys, which pairs the two halves of each head's first channels.
source: rope_forward_triton in vllm-ascend, with a cos_sin_cache and is_neox_style=True
dtypes:
  T: [float16, bfloat16, float32]
  I: [int32, int64]
inputs:
  q: T[N, Hq, (2, R) + Rest]
  k: T[N, Hk, (2, R) + Rest]
  positions: {type: "I[N]", range: [0, P]}
  cos_sin_cache: T[P, (2, R)]
outputs:
  turned_q: T[N, Hq, (2, R) + Rest]
  turned_k: T[N, Hk, (2, R) + Rest]
semantics: |
  turned_q = rope_by_position(q, positions, cos_sin_cache, heads=Hq)
  turned_k = rope_by_position(k, positions, cos_sin_cache, heads=Hk)
oracle: |
  r = cos_sin_cache.shape[1] // 2
  cos, sin = cos_sin_cache[positions.long(), None].split((r, r), -1)
  def turned(x):
      low, high, rest = x.split((r, r, x.shape[-1] - 2 * r), -1)
      return torch.cat((low * cos - high * sin, high * cos + low * sin, rest), -1)
  turned_q, turned_k = turned(q), turned(k)
backward: [q, k, cos_sin_cache]
