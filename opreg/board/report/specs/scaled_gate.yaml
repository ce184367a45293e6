name: scaled_gate
summary: An elementwise op with a broadcast operand, a selection and an attribute.
dtypes:
  T: [bfloat16, float32]
inputs:
  x: T[..., H]
  bias: T[H]
attrs:
  slope: {type: float, default: 0.25}
outputs:
  y: T[..., H]
semantics: y = where(x > 0, x * sigmoid(x), slope * x) + bias
oracle: y = torch.where(x > 0, x * torch.sigmoid(x), slope * x) + bias
