# What the `sweep` suite draws from. A size that is given by two ends is uniform in its logarithm.

dtypes: [bfloat16, bfloat16, float16, float32]

per_call:
  tokens: [16, 32768]
  batch: [1, 64]
  length: [64, 2048]
  channels: [32, 1024]
  side: [7, 128]

share_of_random_models: 0.33
random_model:
  hidden: [256, 16384]
  inner: [1024, 32768]
  heads: [4, 64]
  head: [32, 256]
  vocabulary: [1000, 262144]

# The same five sizes, as in each model's configuration.
models:
  Llama 3 8B: [4096, 14336, 32, 128, 128256]
  Llama 3 70B: [8192, 28672, 64, 128, 128256]
  Llama 2 13B: [5120, 13824, 40, 128, 32000]
  Qwen2.5 0.5B: [896, 4864, 14, 64, 151936]
  Qwen2.5 7B: [3584, 18944, 28, 128, 152064]
  Gemma 2 2B: [2304, 9216, 8, 256, 256000]
  Phi-2: [2560, 10240, 32, 80, 51200]
  Phi-3 mini: [3072, 8192, 32, 96, 32064]
  GPT-NeoX 20B: [6144, 24576, 64, 96, 50432]
  GPT-2 XL: [1600, 6400, 25, 64, 50257]
  BERT base: [768, 3072, 12, 64, 30522]
  SmolLM2 135M: [576, 1536, 9, 64, 49152]

# A kind is drawn by its weight, and then one each of its ops, `attrs` and `orders`. An op takes as many of the
# `shapes` as it has inputs. An order is that of the first input's axes in memory, and an empty one is row-major.
kinds:
  - {weight: 4, ops: [rms_norm, layer_norm], shapes: [[tokens, hidden], [hidden], [hidden]]}
  - {weight: 1, ops: [rms_norm], shapes: [[tokens, heads, head], [head]]}
  - {weight: 2, ops: [add_rms_norm], shapes: [[tokens, hidden], [tokens, hidden], [hidden]]}
  - {weight: 3, ops: [swiglu, geglu, gelu, silu], shapes: [[tokens, inner], [tokens, inner]]}
  - {weight: 1, ops: [dynamic_quant], shapes: [[tokens, hidden], [hidden]]}
  - {weight: 1, ops: [add, mul], shapes: [[tokens, hidden], [tokens, hidden]], orders: [[], [1, 0]]}
  - {weight: 1, ops: [add, mul], shapes: [[tokens, hidden], [hidden]]}
  - weight: 1
    ops: [add, mul]
    shapes: [[batch, channels, side, side], [channels, 1, 1]]
    orders: [[], [0, 2, 3, 1]]
  - {weight: 2, ops: [softmax], shapes: [[batch, heads, length, length]]}
  - {weight: 4, ops: [softmax, log_softmax, logsumexp, argmax], shapes: [[tokens, vocabulary]], attrs: [{dim: -1}]}
  - weight: 2
    ops: [rope]
    shapes: [[batch, heads, length, head], [1, 1, length, head], [1, 1, length, head]]
    orders: [[], [0, 2, 1, 3]]
  - {weight: 3, ops: [sum, mean, var, amax], shapes: [[tokens, hidden]], attrs: [{dim: -1}, {dim: 0}, {}]}
  - weight: 2
    ops: [mean, var]
    shapes: [[batch, channels, side, side]]
    attrs: [{dim: [2, 3]}, {dim: [0, 2, 3]}]
    orders: [[], [0, 2, 3, 1]]
