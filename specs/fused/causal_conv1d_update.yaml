name: causal_conv1d_update
summary: One step of causal_conv1d for each sequence, whose last inputs a slot of conv_state holds. A negative slot is padding, and passes x through.
source: causal_conv1d_update_npu in vllm-ascend, for one token, with conv_state_indices and activation="silu"
dtypes:
  T: [float16, bfloat16, float32]
  I: [int32, int64]
axes:
  P: {max: 7}
inputs:
  x: T[B, C]
  conv_state: T[S, C, P]
  weight: T[C, P + 1]
  slots: {type: "I[B]", range: [-1, S], unique: true}
  bias: {type: "T[C]", default: 0}
outputs:
  y: T[B, C]
  new_state: {updates: conv_state}
semantics: |
  is_real = slots >= 0
  past = gather(conv_state, S, slots, where=is_real)
  past_weight, last_weight = split(weight)
  y = where(is_real, silu(sum(past * past_weight, P) + x * last_weight + bias), x)

  later = index(P) + 1
  shifted = where(later < size(P), gather(past, P, later, where=later < size(P)), x)
  new_state = scatter(conv_state, S, slots, shifted, where=is_real)
oracle: |
  real = slots >= 0
  window = torch.cat((conv_state[slots[real].long()], x[real][..., None]), -1)
  y = x.clone()
  y[real] = torch.nn.functional.silu((window * weight).sum(-1) + (0 if bias is None else bias))
  new_state = conv_state.index_copy(0, slots[real].long(), window[..., 1:])
