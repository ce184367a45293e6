name: apply_temperature
summary: Divide logits by their request's temperature, unless that is 0.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  expanded_idx_mapping: int32[N]
  temperature: float32[R]
outputs:
  scaled: {updates: logits}
semantics: |
  own = temperature[expanded_idx_mapping]
  scaled = logits / where(own == 0, 1, own)
