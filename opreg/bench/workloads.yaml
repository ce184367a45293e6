# An input is a dtype and a shape. `order` lists its axes from the outermost in memory.

# The workloads on which the schedule is tuned.
main:
  add f32: {op: add, inputs: [&f32 [float32, [16384, 4096]], *f32]}
  half2float: {op: half2float, inputs: [&f16 [float16, [16384, 4096]]]}
  eq int8: {op: eq, inputs: [&i8 [int8, [16384, 4096]], *i8]}
  prelu f16 2d: {op: prelu, inputs: [*f16, [float16, [4096]]]}
  prelu f16 nchw: {op: prelu, inputs: [[float16, [256, 64, 56, 56]], [float16, [64]]]}
  prelu f32 71col: {op: prelu, inputs: [[float32, [720000, 71]], [float32, [71]]]}
  add axis=1 k10: {op: add, inputs: [[float32, [100000, 32, 10]], [float32, [32, 1]]]}
  add transposed: {op: add, inputs: [[float16, [8192, 8192]], [float16, [8192, 8192], [1, 0]]]}
  atan2 f32: {op: atan2, inputs: [*f32, *f32]}
  gelu bf16: {op: gelu, inputs: [&bf16 [bfloat16, [16384, 4096]]]}
  swiglu bf16: {op: swiglu, inputs: [*bf16, *bf16]}
  softmax bf16: {op: softmax, inputs: [*bf16]}
  softmax vocab: {op: softmax, inputs: [[float32, [256, 151936]]]}
  rms_norm bf16: {op: rms_norm, inputs: [*bf16, &weight [bfloat16, [4096]]], attrs: {eps: 1e-6}}
  layer_norm bf16: {op: layer_norm, inputs: [*bf16, *weight, *weight]}
  sum axis0 f32: {op: sum, inputs: [*f32], attrs: {dim: 0}}
  add_rms_quant: {op: add_rms_norm_quant, inputs: [*bf16, *bf16, *weight]}

# Awkward shapes, on which it is not tuned.
shapes:
  prelu channels-last: {op: prelu, inputs: [&nhwc [float16, [128, 96, 56, 56], [0, 2, 3, 1]], [float16, [96]]]}
  add channels-last bias: {op: add, inputs: [*nhwc, [float16, [96, 1, 1]]]}
  add channels-last to nchw: {op: add, inputs: [*nhwc, [float16, [128, 96, 56, 56]]]}
  silu channels-last: {op: silu, inputs: [*nhwc]}
  softmax channels-last: {op: softmax, inputs: [*nhwc], attrs: {dim: 1}}
  mean channels-last: {op: mean, inputs: [*nhwc], attrs: {dim: [2, 3]}}
  sum all axes: {op: sum, inputs: [[float32, [8192, 5120]]]}
  rope prefill: {op: rope, inputs: [[bfloat16, [4, 32, 2048, 128]], &angles [bfloat16, [1, 1, 2048, 128]], *angles]}
  rope decode: {op: rope, inputs: [[bfloat16, [16, 32, 1, 128]], &step [bfloat16, [16, 1, 1, 128]], *step]}
  masked softmax heads:
    {op: scaled_masked_softmax, inputs: [[float16, [2, 16, 1024, 1024]], [bool, [2, 1, 1024, 1024]]]}

# More of that set: each op at each [rows, columns].
grids:
  - ops: [rms_norm, softmax, swiglu, add_rms_norm_quant]
    sizes: [[1, 4096], [8, 5120], [64, 4096]]
  - ops: [softmax, argmax]
    sizes: [[1, 151936], [32, 151936]]
  - ops: [add, prelu, softmax, layer_norm, sum]
    sizes: [[8192, 4097], [8192, 5120], [1000000, 2]]

# The size at which the `catalogue` suite runs every op.
large: [8192, 4096]

# Small enough that the time is the host's.
host:
  add of 1,024 elements: {op: add, inputs: [&small [float16, [1024]], *small]}

# By op, an expression in the spec's names for each peer. `compile` is torch.compile of `eager`, which is the
# spec's oracle in the inputs' own dtype unless it is given here.
peers:
  add: {flaggems: "flag_gems.add(input, other)"}
  half2float: {flaggems: "flag_gems.to_copy(x, dtype=torch.float32)"}
  eq: {flaggems: "flag_gems.eq(input, other)"}
  prelu:
    eager: torch.nn.functional.prelu(x, weight)
    flaggems: flag_gems.prelu(x, weight)
  atan2: {flaggems: "flag_gems.atan2(input, other)"}
  gelu: {flaggems: "flag_gems.gelu(input)"}
  swiglu:
    flaggems: flag_gems.silu_and_mul(gate, up)
    liger: liger.liger_swiglu(gate, up)
  softmax:
    flaggems: flag_gems.softmax(x, dim)
    liger: liger.liger_softmax(x)
  rms_norm:
    flaggems: flag_gems.rms_norm(x, weight.shape, weight, eps)
    liger: liger.liger_rms_norm(x, weight, eps)
    torch_npu: torch_npu.npu_rms_norm(x, weight, eps)[0]
  layer_norm:
    flaggems: flag_gems.layer_norm(x, weight.shape, weight, bias, eps)[0]
    liger: liger.liger_layer_norm(x, weight, bias, eps)
  sum: {flaggems: "flag_gems.sum_dim(input, [dim])"}
  swiglu_packed: {torch_npu: "torch_npu.npu_swiglu(x, dim=-1)"}
  add_rms_norm: {torch_npu: "torch_npu.npu_add_rms_norm(x, residual, weight, eps)"}
  dynamic_quant: {torch_npu: "torch_npu.npu_dynamic_quant(x, smooth_scales=smooth_scales)"}
  rope: {torch_npu: "torch_npu.npu_rotary_mul(x, cos, sin)"}
  scaled_masked_softmax: {torch_npu: "torch_npu.npu_scaled_masked_softmax(x, mask, scale)"}
