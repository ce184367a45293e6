name: nll_loss
summary: Minus the log-probability of each target's class, weighed by that class.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T[N, C, ...]
  target: {type: "int64[N, ...]", range: [0, C]}
  weight: {type: "T[C]", default: 1}
attrs:
  ignore_index: {type: int, default: -100}
  reduction: {choices: [mean, sum, none], default: mean}
outputs:
  loss: T
semantics: |
  counts = target != ignore_index
  share = gather(weight, C, target, where=counts)
  each = gather(-input, C, target, where=counts) * share
  total = sum(each, (N, ...))
  loss = each if reduction == "none" else total if reduction == "sum" else total / sum(share, (N, ...))
oracle: loss = torch.nn.functional.nll_loss(input, target, weight, ignore_index=ignore_index, reduction=reduction)
backward: [input]
