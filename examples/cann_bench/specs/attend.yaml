name: attend
summary: Values, weighted by the softmax of scores along K. A row with no finite score gives zeros.
dtypes: {T: [float16, bfloat16]}
inputs:
  scores: float32[..., K]
  value: T[..., K]
outputs: {y: "T[...]"}
semantics: |
  peak = amax(scores, K)
  weights = exp(scores - where(peak == -inf, 0, peak))
  y = dot(weights, value, K) / where(peak == -inf, 1, sum(weights, K))
