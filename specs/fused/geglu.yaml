name: geglu
summary: GELU of the gate, in its tanh approximation, times up.
source: torch_npu.npu_gelu_mul with approximate="tanh", with its two halves passed as two tensors
dtypes:
  T: [float16, bfloat16, float32]
inputs:
  gate: T
  up: T
outputs:
  y: T
semantics: y = gelu_tanh(gate) * up
oracle: y = torch.nn.functional.gelu(gate, approximate="tanh") * up
backward: [gate, up]
