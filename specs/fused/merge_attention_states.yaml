name: merge_attention_states
summary: Join attention results over S separate sets of keys, each given with the log-sum-exp of its scores. A set with -inf there is empty.
source: _merge_topk_attn_out_kernel in vllm-ascend, with natural logarithms, and the joint log-sum-exp as well
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  partial: T[S, ..., D]
  partial_lse: float32[S, ...]
outputs:
  y: T[..., D]
  lse: float32[...]
semantics: |
  is_empty = partial_lse == -inf
  peak = amax(partial_lse, S)
  share = where(is_empty, 0, exp(partial_lse - peak))
  total = sum(share, S)
  y = sum(where(is_empty, 0, partial) * share, S) / where(total == 0, 1, total)
  lse = peak + log(total)
oracle: |
  is_empty = partial_lse == -math.inf
  y = (partial * partial_lse.softmax(0)[..., None]).masked_fill(is_empty[..., None], 0).sum(0)
  lse = partial_lse.logsumexp(0).masked_fill((partial_lse == math.inf).any(0), math.nan)
backward: [partial, partial_lse]
