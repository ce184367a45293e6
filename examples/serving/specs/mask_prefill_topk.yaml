name: mask_prefill_topk
summary: Replace by -1 the chosen blocks that a query cannot see.
inputs:
  topk_indices: int32[H, N, K]
  query_start_offsets: int32[1 + R]
  prefix_lengths: int32[R]
attrs:
  sparse_block_size: {type: int, min: 1}
outputs:
  masked: {updates: topk_indices}
semantics: |
  _, ends = split(query_start_offsets)
  request = sum(cast(ends <= index(N), int32), R)
  start = amax(where(ends <= index(N), ends, 0), R)
  seen = (prefix_lengths[request] + index(N) - start) // sparse_block_size + 1
  masked = where((index(K) < seen) & (topk_indices >= 0) & (topk_indices < seen), topk_indices, -1)
