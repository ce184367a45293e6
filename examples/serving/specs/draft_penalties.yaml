name: draft_penalties
summary: Penalties by request, which also count the draft tokens before each position.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  expanded_idx_mapping: int32[N]
  token_ids: int32[N]
  expanded_local_pos: int32[N]
  repetition_penalty: float32[R]
  frequency_penalty: float32[R]
  presence_penalty: float32[R]
  prompt_bin_mask: int32[R, W]
  output_bin_counts: int32[R, V]
outputs:
  penalised: {updates: logits}
semantics: |
  request = expanded_idx_mapping
  so_far = cumsum(cast(token_ids == index(V), int32), N)
  counts = output_bin_counts[request] + so_far - gather(so_far, N, index(N) - expanded_local_pos)
  in_prompt = ((gather(prompt_bin_mask[request], W, index(V) // 32) >> (index(V) % 32)) & 1) == 1
  penalised = apply_penalties(
      logits, in_prompt, counts, repetition_penalty[request], frequency_penalty[request], presence_penalty[request]
  )
