name: cross_entropy
summary: Cross entropy of logits with the class that each target names. Class weights must be finite.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[N, C, ...]
  target: {type: "int64[N, ...]", range: [0, C]}
  weight: {type: "T[C]", default: 1, range: [0, 3]}
attrs:
  ignore_index: {type: int, default: -100}
  reduction: {choices: [mean, sum, none], default: mean}
  label_smoothing: {type: float, default: 0, min: 0, max: 1}
outputs:
  loss: T
semantics: |
  counts = target != ignore_index
  share = gather(weight, C, target, where=counts)
  peak = detach(amax(input, C))
  log_total = where(counts, log(sum(exp(input - peak), C)), 0)
  surprise = -gather(input - peak - log_total, C, target, where=counts)

  # Each class's surprise is the target's plus a gap. The gaps need no softmax, so they share its loop.
  logit = gather(input, C, target, where=counts)
  gaps = sum(weight * (where(isinf(logit), 0, logit) - input), C)
  weights = sum(where(counts, weight, 0), C)
  # The gaps from an infinite logit count from 0, and so must the surprise, or its gradient is wrong.
  base = where(isinf(logit), peak + log_total, surprise)
  spread = where(counts & (label_smoothing > 0), (base * weights + gaps) / size(C), 0)

  each = (1 - label_smoothing) * share * surprise + label_smoothing * spread
  total = sum(each, (N, ...))
  loss = each if reduction == "none" else total if reduction == "sum" else total / sum(share, (N, ...))
oracle: |
  loss = torch.nn.functional.cross_entropy(
      input, target, weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
  )
backward: [input]
