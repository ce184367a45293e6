name: append_local_block
summary: Drop the chosen blocks that a query cannot see, and add its own unless it is there.
inputs:
  topk_idx: int32[H, N, K]
  seq_lens: int32[N]
attrs:
  block_size: {type: int, min: 1}
  num_blocks: {type: int, min: 1}
outputs:
  blocks: int32[H, N, K + 1]
semantics: |
  own = minimum(maximum(seq_lens - 1, 0) // block_size, num_blocks - 1)
  kept = where((topk_idx >= 0) & (topk_idx <= own), topk_idx, -1)
  blocks = cat(kept, where(any(kept == own, K), -1, own))
