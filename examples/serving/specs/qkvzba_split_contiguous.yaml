name: qkvzba_split_contiguous
summary: Cut a projection that is packed kind by kind.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  mixed_qkvz: T[N, QKV + (num_heads_v, head_v)]
  mixed_ba: T[N, (2, num_heads_v)]
attrs:
  num_heads_qk: int
  num_heads_v: int
  head_qk: int
  head_v: int
outputs:
  qkv: T[N, QKV]
  z: T[N, num_heads_v, head_v]
  b: T[N, num_heads_v]
  a: T[N, num_heads_v]
semantics: |
  qkv, z = split(mixed_qkvz)
  b, a = unbind(mixed_ba)
