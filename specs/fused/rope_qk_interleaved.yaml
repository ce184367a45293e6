name: rope_qk_interleaved
summary: Rotary embedding by position of queries and keys, which pairs neighbours among each head's first channels.
source: rope_forward_triton in vllm-ascend, with a cos_sin_cache and is_neox_style=False
dtypes:
  T: [float16, bfloat16, float32]
  I: [int32, int64]
inputs:
  q: T[N, Hq, (R, 2) + Rest]
  k: T[N, Hk, (R, 2) + Rest]
  positions: {type: "I[N]", range: [0, P]}
  cos_sin_cache: T[P, (2, R)]
outputs:
  turned_q: T[N, Hq, (R, 2) + Rest]
  turned_k: T[N, Hk, (R, 2) + Rest]
# A formula sees two parts, and only the types say how those lie in memory.
semantics: turned_q, turned_k = rope_qk(q, k, positions, cos_sin_cache)
oracle: |
  r = cos_sin_cache.shape[1] // 2
  cos, sin = cos_sin_cache[positions.long(), None].split((r, r), -1)
  def turned(x):
      even, odd = x[..., 0 : 2 * r : 2], x[..., 1 : 2 * r : 2]
      pairs = torch.stack((even * cos - odd * sin, odd * cos + even * sin), -1)
      return torch.cat((pairs.flatten(-2), x[..., 2 * r :]), -1)
  turned_q, turned_k = turned(q), turned(k)
backward: [q, k, cos_sin_cache]
