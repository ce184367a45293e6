name: qkvzba_split
summary: Sort a projection that is packed head by head into its queries, keys, values and gates.
dtypes:
  T: [float16, bfloat16, float32]
axes: {G: {max: 1024}, head_qk: {max: 1024}, head_v: {max: 1024}}
inputs:
  mixed_qkvz: T[N, (num_heads_qk, W)]
  mixed_ba: T[N, (num_heads_qk, 2, G)]
attrs:
  num_heads_qk: int
  num_heads_v: int
  head_qk: {type: int, min: 1, max: 1024}
  head_v: {type: int, min: 1, max: 1024}
outputs:
  qkv: T[N, (num_heads_qk, head_qk) + (num_heads_qk, head_qk) + (num_heads_qk, G, head_v)]
  z: T[N, (num_heads_qk, G), head_v]
  b: T[N, (num_heads_qk, G)]
  a: T[N, (num_heads_qk, G)]
semantics: |
  q = gather(mixed_qkvz, W, index(head_qk))
  k = gather(mixed_qkvz, W, head_qk + index(head_qk))
  in_v = 2 * head_qk + index(G) * head_v + index(head_v)
  qkv = cat(q, k, gather(mixed_qkvz, W, in_v))
  z = gather(mixed_qkvz, W, size(G) * head_v + in_v)
  b, a = unbind(mixed_ba)
