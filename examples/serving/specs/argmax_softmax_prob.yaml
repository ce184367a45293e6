name: argmax_softmax_prob
summary: The likeliest token of each row, and its probability.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  logits: T[N, V]
outputs:
  token: int64[N]
  probability: float32[N]
semantics: |
  token = argmax(logits, V)
  probability = 1 / sum(exp(logits - amax(logits, V)), V)
