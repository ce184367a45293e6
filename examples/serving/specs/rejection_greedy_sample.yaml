name: rejection_greedy_sample
summary: Keep draft tokens up to the first that is rejected, or else add the bonus token.
inputs:
  output_token_ids: int32[R, J]
  cu_num_draft_tokens: int32[R]
  draft_token_ids: int32[N]
  target_argmax: int32[N]
  bonus_token_ids: int32[R]
  is_greedy: {type: "bool[R]", default: true}
  uniform_probs: {type: "float32[N]", default: 0}
  synthetic_conditional_rates: {type: "float32[max_spec_len]", default: 0}
attrs:
  max_spec_len: {type: int, min: 1, after: is_greedy}
  synthetic_mode: {type: bool, default: false}
outputs:
  sampled: {updates: output_token_ids}
semantics: |
  start = gather(cu_num_draft_tokens, R, index(R) - 1, where=index(R) > 0)
  token = start + index(J)
  is_draft = token < cu_num_draft_tokens
  draft = gather(draft_token_ids, N, token, where=is_draft)
  target = gather(target_argmax, N, token, where=is_draft)
  rate = gather(synthetic_conditional_rates, max_spec_len, index(J), where=is_draft)
  is_lucky = (gather(uniform_probs, N, token, where=is_draft) < rate) & (draft >= 0)
  is_accepted = where(synthetic_mode, is_lucky, draft == target)
  last = amin(where(is_draft & is_accepted, size(J), index(J)), J)
  chosen = where(is_draft, where(is_accepted, draft, target), bonus_token_ids)
  sampled = where(is_greedy & (index(J) <= last), chosen, output_token_ids)
