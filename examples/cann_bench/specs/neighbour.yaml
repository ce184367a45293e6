name: neighbour
summary: The whole position below a fractional one or above it, and its weight. For `nearest` there is one.
inputs: {position: float32, is_above: bool}
attrs: {nearest: bool}
outputs: {place: int32, weight: float32}
semantics: |
  below = floor(position)
  place = cast(clamp(where(nearest, round(position), where(is_above, below + 1, below)), -1, 2.0**30), int32)
  weight = where(nearest, 1, where(is_above, position - below, below + 1 - position))
