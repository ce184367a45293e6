name: mse_loss
summary: Squared differences.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  input: T
  target: T
attrs:
  reduction: {choices: [mean, sum, none], default: mean}
outputs:
  loss: T
semantics: |
  each = square(input - target)
  loss = each if reduction == "none" else sum(each) if reduction == "sum" else mean(each)
oracle: loss = torch.nn.functional.mse_loss(input, target, reduction=reduction)
backward: [input, target]
