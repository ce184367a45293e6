name: prepare_prefill_scores
summary: Force the first and the latest blocks into a top-k, and keep unseen ones out.
inputs:
  score: float32[H, N, B]
  query_start_offsets: int32[1 + R]
  prefix_lengths: int32[R]
attrs:
  init_block_count: int
  local_block_count: int
  sparse_block_size: {type: int, min: 1}
outputs:
  forced: {updates: score}
semantics: |
  _, ends = split(query_start_offsets)
  request = sum(cast(ends <= index(N), int32), R)
  start = amax(where(ends <= index(N), ends, 0), R)
  seen = minimum((prefix_lengths[request] + index(N) - start) // sparse_block_size + 1, size(B))
  early = where(index(B) < init_block_count, 1e30, score)
  forced = where(index(B) >= seen, -inf, where(index(B) >= seen - local_block_count, 1e29, early))
