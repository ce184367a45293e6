name: rms_norm
summary: Divide the last axis by its root mean square, then scale.
dtypes:
  - {T: [float16, bfloat16, float32], W: T}
  - {T: [float16, bfloat16], W: float32}
inputs:
  x: T[..., H]
  weight: {type: "W[H]", default: 1}
attrs:
  eps: {type: float, default: 1.1920928955078125e-7, min: 0}  # float32's epsilon, as in PyTorch
outputs:
  y: T[..., H]
semantics: y = x * rsqrt(mean(x * x, H) + eps) * weight
oracle: y = torch.nn.functional.rms_norm(x, x.shape[-1:], weight, eps)
backward: [x, weight]
