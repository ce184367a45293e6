name: add_rms_norm
summary: Residual add and RMS norm in one kernel.
source: torch_npu.npu_add_rms_norm
dtypes:
  - {T: [float16, bfloat16, float32], W: T}
  - {T: [float16, bfloat16], W: float32}
inputs:
  x: T[..., H]
  residual: T[..., H]
  weight: W[H]
attrs:
  eps: {type: float, default: 1e-6, min: 0}
outputs:
  y: T[..., H]
  rstd: float32[...]
  total: T[..., H]
semantics: |
  total = x + residual
  rstd = rsqrt(mean(total * total, H) + eps)
  y = total * rstd * weight
oracle: |
  total = x + residual
  rstd = (total.square().mean(-1) + eps).rsqrt()
  y = torch.nn.functional.rms_norm(total, weight.shape, weight, eps)
backward: [x, residual, weight]
