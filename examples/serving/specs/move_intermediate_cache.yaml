name: move_intermediate_cache
summary: Make the state after each request's last accepted step its current one.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  ssm_states: T[L, P, H, V, K]
  intermediate_state_cache: T[L, S, D, H, V, K]
  dst_indices_tensor: int32[N]
  src_indices_tensor: int32[N]
  last_steps_tensor: int32[N]
outputs:
  moved: {updates: ssm_states}
semantics: |
  moves = last_steps_tensor >= 0
  drafts = gather(intermediate_state_cache, S, src_indices_tensor, where=moves)
  state = gather(drafts, D, last_steps_tensor, where=moves)
  moved = scatter(ssm_states, P, dst_indices_tensor, state, where=moves)
