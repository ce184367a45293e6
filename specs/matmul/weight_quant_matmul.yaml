name: weight_quant_matmul
summary: A matrix product with int8 weights. Each of G groups of their rows has a scale and an offset for each column.
source: torch_npu.npu_weight_quant_batchmatmul, as vllm-ascend calls it
dtypes:
  T: [float16, bfloat16]
inputs:
  x: T[..., (G, K)]
  weight: int8[(G, K), N]
  scale: T[G, N]
  offset: {type: "T[G, N]", default: 0}
  bias: {type: "T[N]", default: 0}
outputs:
  y: T[..., N]
semantics: |
  restored = (cast(weight, float32) + offset) * scale
  y = dot(x, restored, (G, K)) + bias
oracle: |
  group = torch.arange(len(weight)) * len(scale) // max(len(weight), 1)
  restored = (weight if offset is None else weight + offset[group]) * scale[group]
  y = torch.nn.functional.linear(x, restored.T, bias)
backward: [x, scale, offset, bias]
