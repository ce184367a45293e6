name: quant_matmul
summary: An int8 matrix product, scaled for each output channel and each token. For a weight `[N, K]`, pass `weight.T`.
source: torch_npu.npu_quant_matmul, as vllm-ascend calls it
dtypes:
  T: [float16, bfloat16]
inputs:
  x: int8[..., K]
  weight: int8[K, N]
  scale: float32[N]
  pertoken_scale: {type: "float32[...]", default: 1}
  bias: {type: "T[N]", default: 0}
attrs:
  output_dtype: {type: dtype, sets: T, default: bfloat16}
outputs:
  y: T[..., N]
semantics: y = cast(dot(x, weight, K), float32) * scale * pertoken_scale + bias
oracle: |
  y = (x.double() @ weight.double()) * scale
  y = y if pertoken_scale is None else y * pertoken_scale.unsqueeze(-1)
  y = y if bias is None else y + bias
backward: [scale, pertoken_scale, bias]
