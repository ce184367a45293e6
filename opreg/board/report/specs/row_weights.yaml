name: row_weights
summary: Two reductions in a row, with an output for each element and one for each row.
inputs:
  x: float16[..., H]
outputs:
  y: float16[..., H]
  peak: float16[...]
semantics: |
  peak = amax(x, H)
  weight = exp(x - peak)
  y = weight / sum(weight, H)
oracle: |
  peak = x.amax(-1)
  y = torch.softmax(x, -1)
