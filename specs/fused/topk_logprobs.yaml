name: topk_logprobs
summary: The k likeliest tokens of each row, with their log-probabilities.
source: compute_topk_logprobs in vllm-ascend, without the sampled token and its rank
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
attrs:
  k: {type: int, min: 1, max: V}
outputs:
  logprobs: float32[N, k]
  token_ids: int64[N, k]
semantics: |
  best, token_ids = topk(logits, V, k)
  peak = amax(logits, V)
  logprobs = best - peak - log(sum(exp(logits - peak), V))
oracle: |
  token_ids = logits.sort(dim=-1, descending=True, stable=True).indices[:, :k]
  logprobs = logits.log_softmax(-1).gather(-1, token_ids)
backward: [logits]
