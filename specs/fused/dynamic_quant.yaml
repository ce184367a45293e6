name: dynamic_quant
summary: Symmetric int8 quantisation with one scale for each token.
source: torch_npu.npu_dynamic_quant, with a least scale so that a row of zeros stays zero
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., H]
  smooth_scales: {type: "T[H]", default: 1}
outputs:
  q: int8[..., H]
  scale: float32[...]
semantics: |
  y = x * smooth_scales
  scale = maximum(amax(abs(y), H), 1e-12) / 127
  q = cast(clamp(round(y / scale), -128, 127), int8)
oracle: |
  y = x if smooth_scales is None else x * smooth_scales
  scale = y.abs().amax(-1).clamp(min=1e-12) / 127
  q = (y / scale[..., None]).round().to(torch.int8)
