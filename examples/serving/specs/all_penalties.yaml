name: all_penalties
summary: Repetition, frequency and presence penalties, from counts and masks.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  prompt_mask: bool[N, V]
  output_mask: bool[N, V]
  output_bin_counts: int32[N, V]
  repetition_penalties: float32[N]
  frequency_penalties: float32[N]
  presence_penalties: float32[N]
outputs:
  penalised: {updates: logits}
semantics: |
  factor = where(prompt_mask | output_mask, repetition_penalties, 1)
  scaled = logits * where(logits > 0, 1 / factor, factor)
  penalised = scaled - frequency_penalties * cast(output_bin_counts, float32) - where(output_mask, presence_penalties, 0)
