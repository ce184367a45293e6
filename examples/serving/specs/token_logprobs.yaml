name: token_logprobs
summary: The log-probabilities of some tokens of each row.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  token_ids: int64[N, K]
outputs:
  logprobs: float32[N, K]
semantics: logprobs = gather(log_softmax(logits, V), V, token_ids)
