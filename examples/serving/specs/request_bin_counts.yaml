name: request_bin_counts
summary: For some requests, a bit for each token of the prompt, and a count for each token after it.
axes: {W: {max: 1048576}, bits: {max: 32}}
inputs:
  expanded_idx_mapping: int32[N]
  all_token_ids: int32[R, L]
  prompt_len: int32[R]
  prefill_len: int32[R]
  prompt_bin_mask: int32[R, W]
  output_bin_counts: int32[R, V]
attrs:
  max_prefill_len: {type: int, min: 0}
  bits: {type: int, default: 32, choices: [32]}
outputs:
  new_mask: {updates: prompt_bin_mask}
  new_counts: {updates: output_bin_counts}
semantics: |
  request = expanded_idx_mapping
  position = index(max_prefill_len)
  is_used = position < prefill_len[request]
  is_prompt = position < prompt_len[request]
  token = gather(all_token_ids[request], L, position, where=is_used)
  in_prompt = scatter_add(0 * index(N), V, token, 1, where=is_used & is_prompt)
  in_output = scatter_add(0 * index(N), V, token, 1, where=is_used & ~is_prompt)
  each = index(W) * 32 + index(bits)
  seen = gather(in_prompt, V, each, where=each < size(V)) > 0
  new_mask = scatter(prompt_bin_mask, R, request, sum(cast(seen, int32) << index(bits), bits))
  new_counts = scatter(output_bin_counts, R, request, in_output)
