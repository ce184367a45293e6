name: adamw_step
summary: One step of AdamW, in place. Steps count from 1, and step may be a number or live on the device.
source: torch.optim.AdamW, without amsgrad
dtypes:
  - {T: [float16, bfloat16, float32], S: T}
  - {T: [float16, bfloat16], S: float32}
inputs:
  param: T[...]
  grad: T[...]
  exp_avg: S[...]
  exp_avg_sq: {type: "S[...]", range: [0, 4]}
  step: {type: "float32[]", range: [1, 50]}
attrs:
  lr: {type: float, default: 1e-3, min: 0}
  beta1: {type: float, default: 0.9, min: 0, max: 0.9999999}
  beta2: {type: float, default: 0.999, min: 0, max: 0.9999999}
  eps: {type: float, default: 1e-8, min: 0}
  weight_decay: {type: float, default: 1e-2, min: 0}
outputs:
  new_param: {updates: param}
  new_exp_avg: {updates: exp_avg}
  new_exp_avg_sq: {updates: exp_avg_sq}
semantics: |
  new_exp_avg = beta1 * exp_avg + (1 - beta1) * grad
  new_exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * grad * grad
  # 1 - beta ** step, without the cancellation
  step_size = lr / -expm1(step * log(beta1))
  rms = sqrt(new_exp_avg_sq) * rsqrt(-expm1(step * log(beta2)))
  new_param = param * (1 - lr * weight_decay) - step_size * (new_exp_avg / (rms + eps))
oracle: |
  beta1, beta2 = torch.tensor([beta1, beta2], dtype=torch.float32).double()  # as a kernel gets them
  new_exp_avg = beta1 * exp_avg + (1 - beta1) * grad
  new_exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * grad * grad
  rms = (new_exp_avg_sq / (1 - beta2**step)).sqrt()
  new_param = param * (1 - lr * weight_decay) - lr / (1 - beta1**step) * (new_exp_avg / (rms + eps))
