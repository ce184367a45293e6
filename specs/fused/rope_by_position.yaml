name: rope_by_position
summary: Turn the two halves of each head's first channels by the angles that a table has for the token's position.
source: rope_forward_triton_siso in vllm-ascend, with a cos_sin_cache and is_neox_style=True
dtypes:
  T: [float16, bfloat16, float32]
  I: [int32, int64]
inputs:
  x: T[N, heads, (2, R) + Rest]
  positions: {type: "I[N]", range: [0, P]}
  cos_sin_cache: T[P, (2, R)]
outputs:
  y: T[N, heads, (2, R) + Rest]
semantics: |
  turning, rest = split(x)
  low, high = unbind(turning)
  cos, sin = unbind(cos_sin_cache[positions])
  y = cat(stack(low * cos - high * sin, high * cos + low * sin), rest)
oracle: |
  r = cos_sin_cache.shape[1] // 2
  cos, sin = cos_sin_cache[positions.long(), None].split((r, r), -1)
  low, high, rest = x.split((r, r, x.shape[-1] - 2 * r), -1)
  y = torch.cat((low * cos - high * sin, high * cos + low * sin, rest), -1)
backward: [x, cos_sin_cache]
