name: apply_penalties
summary: Lower the logits of tokens that were seen, in place, by each sequence's repetition, frequency and presence penalties.
source: apply_all_penalties_kernel in vllm-ascend, whose output_mask is output_counts > 0
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  prompt_mask: bool[N, V]
  output_counts: {type: "int32[N, V]", range: [0, 3]}
  repetition: {type: "float32[N]", range: [0.5, 2]}
  frequency: float32[N]
  presence: float32[N]
outputs:
  penalised: {updates: logits}
semantics: |
  was_output = output_counts > 0
  factor = where(prompt_mask | was_output, repetition, 1)
  scaled = logits * where(logits > 0, 1 / factor, factor)
  penalised = scaled - frequency * cast(output_counts, float32) - presence * cast(was_output, float32)
oracle: |
  factor = torch.where(prompt_mask | (output_counts > 0), repetition[:, None], 1)
  penalised = torch.where(logits > 0, logits / factor, logits * factor)
  penalised = penalised - frequency[:, None] * output_counts - presence[:, None] * (output_counts > 0)
