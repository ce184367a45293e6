name: layer_norm
summary: Normalise the last axis to mean zero and variance one, then scale and shift.
dtypes:
  - {T: [float16, bfloat16, float32], W: T}
  - {T: [float16, bfloat16], W: float32}
inputs:
  x: T[..., H]
  weight: {type: "W[H]", default: 1}
  bias: {type: "W[H]", default: 0}
attrs:
  eps: {type: float, default: 1e-5, min: 0}
outputs:
  y: T[..., H]
semantics: |
  centred = x - mean(x, H)
  y = centred * rsqrt(mean(centred * centred, H) + eps) * weight + bias
oracle: y = torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, eps)
backward: [x, weight, bias]
