name: turn_head
summary: Rotary embedding of the first channels of a head, by halves or by pairs. Other specs call it.
dtypes:
  T: [float16, bfloat16, float32]
axes: {D: {max: 1024}, R: {max: 512}}
inputs:
  x: T[..., D]
  cos_sin: T[..., (2, R)]
attrs:
  is_neox_style: {type: bool, default: true}
outputs:
  y: T[..., D]
semantics: |
  channel = index(D)
  turns = channel < 2 * size(R)
  is_first = where(is_neox_style, channel < size(R), channel % 2 == 0)
  gap = where(is_neox_style, size(R), 1)
  partner = gather(x, D, where(is_first, channel + gap, channel - gap), where=turns)
  angle = where(is_neox_style, where(is_first, channel, channel - size(R)), channel // 2)
  cos, sin = unbind(gather(cos_sin, R, angle, where=turns))
  y = where(turns, x * cos + where(is_first, -partner, partner) * sin, x)
