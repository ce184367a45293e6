name: source_position
summary: Where a grid's coordinate, from -1 to 1, lies along an axis of this extent.
inputs: {coordinate: float32, extent: float32}
attrs:
  align_corners: {type: bool}
  padding: {choices: [zeros, border, reflection]}
outputs: {y: float32}
semantics: |
  plain = where(align_corners, (coordinate + 1) / 2 * (extent - 1), ((coordinate + 1) * extent - 1) / 2)
  edge = where(align_corners, 0, -0.5)
  span = maximum(where(align_corners, extent - 1, extent), 1)
  distance = abs(plain - edge)
  folded = distance - 2 * span * floor(distance / (2 * span))
  reflected = edge + where(folded > span, 2 * span - folded, folded)
  y = plain if padding == "zeros" else clamp(plain if padding == "border" else reflected, 0, extent - 1)
