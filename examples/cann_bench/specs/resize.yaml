name: resize
summary: Bilinear. An output row's source is `index * row_step + row_start`, and likewise a column's.
dtypes: {T: [float16, bfloat16, float32]}
inputs: {x: "T[N, C, H, W]"}
attrs:
  height: {type: int, min: 1}
  width: {type: int, min: 1}
  row_step: {type: float}
  row_start: {type: float}
  column_step: {type: float}
  column_start: {type: float}
outputs: {y: "T[N, C, height, width]"}
semantics: |
  row = clamp(index(height) * row_step + row_start, 0, size(H) - 1)
  column = clamp(index(width) * column_step + column_start, 0, size(W) - 1)
  top = cast(row, int32)
  left = cast(column, int32)
  down = row - floor(row)
  across = column - floor(column)
  rows = gather(x, H, top) * (1 - down) + gather(x, H, minimum(top + 1, size(H) - 1)) * down
  y = gather(rows, W, left) * (1 - across) + gather(rows, W, minimum(left + 1, size(W) - 1)) * across
