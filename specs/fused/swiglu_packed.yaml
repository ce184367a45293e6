name: swiglu_packed
summary: SiLU of the first half of the last axis, times the second half.
source: torch_npu.npu_swiglu
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  x: T[..., (2, H)]
outputs:
  y: T[..., H]
semantics: |
  gate, up = unbind(x)
  y = silu(gate) * up
oracle: |
  gate, up = x.chunk(2, -1)
  y = torch.nn.functional.silu(gate) * up
backward: [x]
