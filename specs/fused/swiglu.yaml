name: swiglu
summary: SiLU of the gate, times up.
source: torch_npu.npu_swiglu, with its two halves passed as two tensors
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  gate: T
  up: T
outputs:
  y: T
semantics: y = silu(gate) * up
oracle: y = torch.nn.functional.silu(gate) * up
backward: [gate, up]
