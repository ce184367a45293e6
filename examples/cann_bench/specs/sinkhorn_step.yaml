name: sinkhorn_step
summary: Normalise the rows and then the columns. The first step takes a softmax of the rows.
inputs: {x: "float32[B, R, C]"}
attrs:
  eps: {type: float}
  step: {choices: [first, later]}
outputs: {y: "float32[B, R, C]"}
semantics: |
  rows = softmax(x, C) + eps if step == "first" else x / (sum(x, C) + eps)
  y = rows / (sum(rows, R) + eps)
