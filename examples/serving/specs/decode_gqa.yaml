name: decode_gqa
summary: One query for each sequence against a paged cache, in which heads share keys.
dtypes:
  T: [float16, bfloat16]
axes: {P: {max: 262144}, page_size: {max: 4096}, D: {max: 256}, E: {max: 256}}
inputs:
  q: T[B, (H, G), D]
  k_buffer: T[N, page_size, H, D]
  v_buffer: T[N, page_size, H, E]
  att_out: T[B, (H, G), E]
  kv_seq_lens: int32[B]
  block_table: int32[B, P]
attrs:
  sm_scale: {type: float, after: kv_seq_lens}
  page_size: {type: int, after: kv_seq_lens}
outputs:
  attended: {updates: att_out}
semantics: attended = paged_attention(q, k_buffer, v_buffer, block_table, kv_seq_lens, sm_scale, S=page_size)
