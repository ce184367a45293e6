name: sanitize_topk
summary: Drop the chosen blocks past a sequence's end, and count the rest.
inputs:
  chosen: int32[H, N, K]
  seq_lens: int32[N]
attrs:
  block_size: {type: int, min: 1}
outputs:
  counts: int32[H, N]
  kept: {updates: chosen}
semantics: |
  kept = where(chosen >= (seq_lens + block_size - 1) // block_size, -1, chosen)
  counts = sum(cast(kept >= 0, int32), K)
