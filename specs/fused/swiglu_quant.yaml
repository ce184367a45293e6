name: swiglu_quant
summary: Packed SwiGLU and per-token int8 quantisation in one kernel.
source: torch_npu.npu_swiglu_quant with activate_left=True and quant_mode=1
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., (2, H)]
outputs:
  q: int8[..., H]
  scale: float32[...]
semantics: |
  gate, up = unbind(x)
  y = silu(gate) * up
  scale = maximum(amax(abs(y), H), 1e-12) / 127
  q = cast(clamp(round(y / scale), -128, 127), int8)
oracle: |
  gate, up = x.chunk(2, -1)
  y = torch.nn.functional.silu(gate) * up
  scale = y.abs().amax(-1).clamp(min=1e-12) / 127
  q = (y / scale[..., None]).round().to(torch.int8)
