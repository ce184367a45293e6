name: kl_div
summary: Kullback-Leibler divergence of log-probabilities from target probabilities.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[N, ...]
  target: T[N, ...]
attrs:
  reduction: {choices: [mean, batchmean, sum, none], default: mean}
  log_target: {type: bool, default: false}
outputs:
  loss: T
semantics: |
  each = where(log_target, exp(target) * (target - input), xlogy(target, target) - target * input)
  total = sum(each, (N, ...))
  average = total / size(N) if reduction == "batchmean" else mean(each, (N, ...))
  loss = each if reduction == "none" else total if reduction == "sum" else average
oracle: loss = torch.nn.functional.kl_div(input, target, reduction=reduction, log_target=log_target)
backward: [input, target]
