name: words
inputs: {x: float32, target: float32}
attrs: {reduction: {choices: [mean, sum, none], default: mean}}
outputs: {loss: float32}
semantics: |
  each = (x - target) ** 2
  loss = each if reduction == "none" else sum(each) if reduction == "sum" else mean(each)
oracle: loss = torch.nn.functional.mse_loss(x, target, reduction=reduction)
