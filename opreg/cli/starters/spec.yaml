name: starter
summary: Scale each column and add a bias.
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., H]
  weight: T[H]
attrs:
  bias: {type: float, default: 0}
outputs:
  y: T[..., H]
# What the kernels compute. It is parsed, never executed.
semantics: |
  y = x * weight + bias
# PyTorch code for a second opinion. Write it another way than the formula if you can.
oracle: |
  y = torch.addcmul(torch.full_like(x, bias), x, weight)
