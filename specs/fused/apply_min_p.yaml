name: apply_min_p
summary: Set to -inf, in place, each logit whose probability is less than min_p of the row's greatest.
source: apply_min_p in vllm-ascend
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
  requests: {type: "int32[N]", range: [0, R]}
  min_p: {type: "float32[R]", range: [0, 1]}
outputs:
  masked: {updates: logits}
semantics: masked = where(logits < amax(logits, V) + log(min_p[requests]), -inf, logits)
oracle: |
  threshold = logits.amax(-1) + min_p[requests.long()].log()
  masked = logits.masked_fill(logits < threshold[:, None], -math.inf)
