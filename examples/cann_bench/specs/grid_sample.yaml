name: grid_sample
summary: "`corners` is 8, or 1 for the nearest."
dtypes: {T: [float16, float32]}
inputs:
  x: T[N, C, D, H, W]
  grid: T[N, ..., 3]
attrs:
  corners: {type: int, choices: [1, 8]}
  align_corners: {type: bool}
  padding: {choices: [zeros, border, reflection]}
outputs: {y: "T[N, C, ...]"}
semantics: |
  across, down, deep = unbind(grid)
  corner = index(corners)
  w, w_share = neighbour(source_position(across, size(W), align_corners, padding), corner % 2 == 1, corners == 1)
  h, h_share = neighbour(source_position(down, size(H), align_corners, padding), corner % 4 > 1, corners == 1)
  d, d_share = neighbour(source_position(deep, size(D), align_corners, padding), corner > 3, corners == 1)
  columns = gather(x, W, w, where=(w >= 0) & (w < size(W)))
  rows = gather(columns, H, h, where=(h >= 0) & (h < size(H)))
  y = sum(gather(rows, D, d, where=(d >= 0) & (d < size(D))) * (w_share * h_share * d_share), corners)
