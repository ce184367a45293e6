name: conv_state_rollback
summary: Shift each request's window back over the draft tokens that were rejected.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  conv_states: T[L, S, W, C]
  state_indices: int32[N]
  step_indices: int32[N]
attrs:
  draft_token_num: int
outputs:
  rolled: {updates: conv_states}
semantics: |
  shift = draft_token_num - 1 - step_indices
  moves = (step_indices >= 0) & (shift > 0) & (index(W) >= shift)
  earlier = gather(gather(conv_states, W, index(W) - shift, where=moves), S, state_indices, where=step_indices >= 0)
  rolled = scatter(conv_states, S, state_indices, earlier, where=moves)
