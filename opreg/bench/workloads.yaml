# An input is a dtype and a shape. Two more items may follow: its axes from the outermost in memory, and whether
# the halves of its last axis are equal. The other keys of a workload are the fields of `Workload`.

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

# What a server runs beside its matmuls.
serving:
  embedding:
    op: embedding
    inputs: [&positions [int64, [16384]], [bfloat16, [151936, 4096]]]
    reached: {weight: 0.1022}
  rope by position:
    op: rope_by_position
    inputs: [[bfloat16, [16384, 32, 128]], *positions, &table [bfloat16, [32768, 128]]]
    reached: {cos_sin_cache: 0.39}
    peers:
      eager: |
        cos, sin = cos_sin_cache[positions][:, None].float().chunk(2, -1)
        low, high = x.float().chunk(2, -1)
        torch.cat((low * cos - high * sin, high * cos + low * sin), -1).to(T)
  qkv split, norm, rope:
    op: split_qkv_rms_norm_rope
    inputs: [[bfloat16, [16384, 6144]], &head [bfloat16, [128]], *head, *positions, *table]
    attrs: {kv_heads: 8}
    reached: {cos_sin_cache: 0.39}
    peers:
      eager: |
        cos, sin = cos_sin_cache[positions][:, None].float().chunk(2, -1)
        def turned(x, weight):
            low, high = F.rms_norm(x.float(), (128,), weight.float(), eps).chunk(2, -1)
            return torch.cat((low * cos - high * sin, high * cos + low * sin), -1).to(T)
        q, k, v = qkv.unflatten(-1, (-1, 128)).split((32, 8, 8), 1)
        turned(q, q_weight), turned(k, k_weight), v.clone()
  store in KV cache:
    op: store_kv_cache
    inputs: [&new [bfloat16, [32768, 8, 128]], *new, &cache [bfloat16, [131072, 8, 128]], *cache, [int64, [32768]]]
    reached: {key_cache: 0, value_cache: 0, new_key_cache: 0.25, new_value_cache: 0.25}
    peers:
      eager: |
        key_cache[slots] = key
        value_cache[slots] = value
        key_cache, value_cache
  causal conv1d, silu:
    op: causal_conv1d
    inputs: [[bfloat16, [4, 4096, 4096]], [bfloat16, [4096, 4]]]
    peers: {eager: "F.silu(F.conv1d(F.pad(x, (3, 0)), weight[:, None], groups=len(weight)))"}
  group_norm:
    op: group_norm
    inputs: &images [[bfloat16, [16, 320, 64, 64]], [bfloat16, [320]], [bfloat16, [320]]]
    attrs: {num_groups: 32}
  cumsum: {op: cumsum, inputs: [[float32, [256, 151936]]], attrs: {dim: -1}}
  router, top 8 of 256:
    op: softmax_router
    inputs: [[float32, [65536, 256]]]
    attrs: {k: 8}
    peers:
      eager: |
        weights, experts = logits.softmax(-1).topk(k)
        weights / weights.sum(-1, keepdim=True), experts

# Forward and backward together.
training:
  rms_norm and backward:
    op: rms_norm
    inputs: [*bf16, *weight]
    attrs: {eps: 1e-6}
    backward: [x, weight]
    peers: {liger: "liger.liger_rms_norm(x, weight, eps)"}
  layer_norm and backward:
    op: layer_norm
    inputs: [*bf16, *weight, *weight]
    backward: [x, weight, bias]
    peers: {liger: "liger.liger_layer_norm(x, weight, bias, eps)"}
  swiglu and backward:
    {op: swiglu, inputs: [*bf16, *bf16], backward: [gate, up], peers: {liger: "liger.liger_swiglu(gate, up)"}}
  geglu and backward:
    {op: geglu, inputs: [*bf16, *bf16], backward: [gate, up], peers: {liger: "liger.liger_geglu(gate, up)"}}
  cross_entropy and backward:
    op: cross_entropy
    inputs: [[bfloat16, [4096, 128256]], [int64, [4096]]]
    backward: [input]
    peers: {eager: "F.cross_entropy(input, target)", liger: "liger.liger_cross_entropy(input, target)"}
  rope and backward:
    op: rope
    inputs: [[bfloat16, [2, 64, 4096, 128], [0, 2, 1, 3]], &halves [bfloat16, [1, 1, 4096, 128], [], true], *halves]
    backward: [x]
    reached: {x: 0.6667} # the backward does not read it
    # Liger's must be given keys too. One head of them adds a 64th to its work.
    peers: {liger: "liger.liger_rope(x, torch.empty_like(x[:, :1]), cos[0], sin[0])[0]"}
  group_norm and backward:
    op: group_norm
    inputs: *images
    attrs: {num_groups: 32}
    backward: [input, weight, bias]
    peers:
      eager: F.group_norm(input, num_groups, weight, bias, eps)
      liger: liger.liger_group_norm(input, weight, bias, len(weight), num_groups, eps)

# Bound by arithmetic, but for the linear of 16 rows.
matrix:
  linear, bias, gelu:
    op: linear_activation
    inputs: [&square [bfloat16, [4096, 4096]], *square, *weight]
    peers: {eager: "F.gelu(F.linear(input, weight, bias))"}
  linear of 16 rows:
    op: linear
    inputs: [[bfloat16, [16, 4096]], &wide [bfloat16, [14336, 4096]]]
    peers: {eager: "F.linear(input, weight)"}
  gated MLP:
    op: gated_mlp
    inputs: [*square, *wide, *wide]
    peers: {eager: "F.silu(F.linear(x, gate_weight)) * F.linear(x, up_weight)"}
  int8 linear with scales:
    op: quant_matmul
    inputs: [[int8, [4096, 4096]], [int8, [4096, 4096], [1, 0]], &scales [float32, [4096]], *scales]
    peers: {eager: "(torch._int_mm(x, weight) * pertoken_scale[:, None] * scale).to(T)"}
  causal attention:
    op: causal_attention
    inputs: [&heads [bfloat16, [4, 32, 4096, 128]], *heads, *heads]
    attrs: {scale: 0.08838834764831845}
    peers:
      eager: F.scaled_dot_product_attention(query, key, value, is_causal=True)
      flex: flex.causal(query, key, value)
  window attention, soft cap:
    op: window_attention
    inputs: [*heads, *heads, *heads]
    attrs: {scale: 0.08838834764831845, window: 1024, softcap: 50}
    peers:
      # PyTorch's own attention has no soft cap.
      eager: |
        position = torch.arange(query.shape[2], device=query.device)
        age = position[:, None] - position
        def attended(q, k, v):
            scores = torch.tanh((q @ k.mT).float() * (scale / softcap)) * softcap
            return scores.masked_fill((age < 0) | (age >= window), -math.inf).softmax(-1).to(T) @ v
        torch.stack([attended(*sample) for sample in zip(query, key, value)])
      flex: flex.causal(query, key, value, window, softcap)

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

# Small enough that the time is the host's. A call takes some of the rows.
host:
  rms_norm of rows of 256: {op: rms_norm, inputs: [&tokens [bfloat16, [4096, 256]], [bfloat16, [256]]]}
  add of rows of 256: {op: add, inputs: [*tokens, *tokens]}

# By op, an expression in the spec's names for each peer, after any statements. `compile` is torch.compile of
# `eager`, which is the spec's oracle in the inputs' own dtype unless it is given here.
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
  sum: {flaggems: "flag_gems.sum(input) if dim is None else flag_gems.sum_dim(input, [dim])"}
  mul: {flaggems: "flag_gems.mul(input, other)"}
  silu: {flaggems: "flag_gems.silu(input)"}
  geglu:
    flaggems: flag_gems.gelu_and_mul(gate, up, "tanh")
    liger: liger.liger_geglu(gate, up)
  log_softmax: {flaggems: "flag_gems.log_softmax(x, dim)"}
  logsumexp: {eager: "torch.logsumexp(input, dim, keepdim)"}
  argmax: {flaggems: "flag_gems.argmax(input, dim)"}
  amax: {flaggems: "flag_gems.amax(input, dim if dim is None else [dim])"}
  mean: {flaggems: "flag_gems.mean(input) if dim is None else flag_gems.mean_dim(input, dim)"}
  var: {flaggems: "flag_gems.var(input, [dim] if isinstance(dim, int) else dim, correction=1)"}
  group_norm: {eager: "F.group_norm(input, num_groups, weight, bias, eps)"}
  swiglu_packed: {torch_npu: "torch_npu.npu_swiglu(x, dim=-1)"}
  add_rms_norm: {torch_npu: "torch_npu.npu_add_rms_norm(x, residual, weight, eps)"}
  dynamic_quant: {torch_npu: "torch_npu.npu_dynamic_quant(x, smooth_scales=smooth_scales)"}
  rope: {torch_npu: "torch_npu.npu_rotary_mul(x, cos, sin)"}
  scaled_masked_softmax: {torch_npu: "torch_npu.npu_scaled_masked_softmax(x, mask, scale)"}
