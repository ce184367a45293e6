name: add_rms_norm_quant
summary: Residual add, RMS norm and per-token int8 quantisation in one kernel.
source: torch_npu.npu_add_rms_norm_dynamic_quant, with one quantised output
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
  total: T[..., H]
  q: int8[..., H]
  scale: float32[...]
semantics: |
  total = x + residual
  y = total * rsqrt(mean(total * total, H) + eps) * weight
  scale = maximum(amax(abs(y), H), 1e-12) / 127
  q = cast(clamp(round(y / scale), -128, 127), int8)
oracle: |
  total = x + residual
  y = torch.nn.functional.rms_norm(total, weight.shape, weight, eps)
  scale = y.abs().amax(-1).clamp(min=1e-12) / 127
  q = (y / scale[..., None]).round().to(torch.int8)
