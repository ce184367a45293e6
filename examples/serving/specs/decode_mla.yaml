name: decode_mla
summary: Latent attention for one query of each sequence. The paged keys are the values too.
dtypes:
  T: [float16, bfloat16]
axes: {P: {max: 262144}, page_size: {max: 4096}}
inputs:
  q: T[B, (H, G), L + R]
  k_nope_buffer: T[N, page_size, H, L]
  k_rope_buffer: T[N, page_size, H, R]
  att_out: T[B, (H, G), L]
  kv_seq_lens: int32[B]
  block_table: int32[B, P]
attrs:
  sm_scale: {type: float, after: kv_seq_lens}
  page_size: {type: int, after: kv_seq_lens}
outputs:
  attended: {updates: att_out}
semantics: |
  q_nope, q_rope = split(q)
  is_used = index(P) * size(page_size) < kv_seq_lens
  seen = index((P, page_size)) < kv_seq_lens
  latent = where(seen, gather(k_nope_buffer, N, block_table, where=is_used), 0)
  scores = dot(q_nope, latent, L) + dot(q_rope, gather(k_rope_buffer, N, block_table, where=is_used), R)
  attended = dot(softmax(where(seen, scores * sm_scale, -inf), (P, page_size)), latent, (P, page_size))
