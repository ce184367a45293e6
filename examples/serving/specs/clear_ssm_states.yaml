name: clear_ssm_states
summary: Zero the states of sequences that start afresh.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  ssm_states: T[N, ...]
  has_initial_state: bool[N]
outputs:
  cleared: {updates: ssm_states}
semantics: cleared = scatter(ssm_states, N, index(N), 0, where=~has_initial_state)
