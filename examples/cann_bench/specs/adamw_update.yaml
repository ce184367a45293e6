name: adamw_update
summary: The new weights alone. The caller works out each moment's two shares, with their bias corrections.
dtypes: {T: [float16, bfloat16, float32]}
inputs: {weight: T, grad: T, m: T, v: T}
attrs: {step_size: float, m_old: float, m_new: float, v_old: float, v_new: float, decay: float, eps: float}
outputs: {y: T}
semantics: |
  direction = (m_old * m + m_new * grad) / (sqrt(v_old * v + v_new * grad * grad) + eps)
  y = weight + step_size * (direction + where(decay == 0, 0, decay * weight))
