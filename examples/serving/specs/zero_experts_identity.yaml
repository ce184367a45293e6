name: zero_experts_identity
summary: Apply the experts that are the identity, and take them out of the routing.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  expert_indices: int32[N, K]
  expert_scales: T[N, K]
  hidden_states: T[N, D]
attrs:
  num_experts: {type: int, after: expert_scales}
  zero_expert_type: {choices: [identity], after: expert_scales}
  identity_mask_value: {type: int, default: 0}
outputs:
  result: T[N, D]
  new_indices: {updates: expert_indices}
  new_scales: {updates: expert_scales}
semantics: |
  is_identity = expert_indices >= num_experts
  result = hidden_states * sum(where(is_identity, expert_scales, 0), K)
  stand_in = where(all(is_identity, K) & (index(K) == 0), 0, identity_mask_value)
  new_indices = where(is_identity, stand_in, expert_indices)
  new_scales = where(is_identity, 0, expert_scales)
