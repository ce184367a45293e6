name: min_p_filter
summary: Drop the tokens that are far less likely than the best.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  expanded_idx_mapping: int32[N]
  min_p: float32[R]
outputs:
  masked: {updates: logits}
semantics: masked = apply_min_p(logits, expanded_idx_mapping, min_p)
