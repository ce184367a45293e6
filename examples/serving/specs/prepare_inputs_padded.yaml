name: prepare_inputs_padded
summary: For each request, the token to sample and how many drafts were rejected.
inputs:
  cu_num_draft_tokens: int32[R]
  valid_counts: int32[R]
  query_start_loc: int32[1 + R]
outputs:
  token_indices: int32[R]
  rejected: int32[R]
semantics: |
  drafts = cu_num_draft_tokens - gather(cu_num_draft_tokens, R, index(R) - 1, where=index(R) > 0)
  rejected = where(drafts > 0, drafts + 1 - valid_counts, 0)
  _, ends = split(query_start_loc)
  token_indices = ends - 1 - rejected
