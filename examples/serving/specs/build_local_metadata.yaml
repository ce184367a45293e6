name: build_local_metadata
summary: Each request's share of the tokens from local_start to local_end.
inputs:
  query_start_loc: int32[Q]
  seq_lens: int32[R]
attrs:
  local_start: int
  local_end: int
outputs:
  local_query_start_loc: int32[1 + R]
  local_seq_lens: int32[R]
  start_pos: int32[R]
semantics: |
  start = query_start_loc[index(R)]
  end = query_start_loc[index(R) + 1]
  own_end = clamp(end, local_start, local_end)
  length = own_end - clamp(start, local_start, local_end)
  local_query_start_loc = cat(0, cumsum(length, R))
  local_seq_lens = where((length > 0) & (seq_lens > 0), maximum(seq_lens - (end - own_end), 0), 0)
  start_pos = seq_lens - (end - start)
