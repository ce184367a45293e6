name: pool_regions
summary: RoIAlign. `I` and `J` are at least the samples in one bin, down and across.
dtypes: {T: [float16, float32]}
inputs:
  x: T[N, C, H, W]
  boxes: T[B, 5]
attrs:
  height: {type: int, min: 1}
  width: {type: int, min: 1}
  I: {type: int, min: 1}
  J: {type: int, min: 1}
  scale: {type: float}
  samples: {type: int}
  aligned: {type: bool}
outputs: {y: "T[B, C, height, width]"}
semantics: |
  image, x0, y0, x1, y1 = unbind(boxes)
  shift = where(aligned, 0.5, 0)
  least = where(aligned, -inf, 1)
  bin_height = maximum((y1 - y0) * scale, least) / height
  bin_width = maximum((x1 - x0) * scale, least) / width
  down = where(samples > 0, samples, ceil(bin_height))
  across = where(samples > 0, samples, ceil(bin_width))
  row = y0 * scale - shift + (index(height) + (index(I) + 0.5) / down) * bin_height
  column = x0 * scale - shift + (index(width) + (index(J) + 0.5) / across) * bin_width
  counts = (index(I) < down) & (index(J) < across) & (-1 <= row <= size(H)) & (-1 <= column <= size(W))
  r = where(row > 0, minimum(row, size(H) - 1), 0)
  c = where(column > 0, minimum(column, size(W) - 1), 0)
  top = cast(r, int32)
  left = cast(c, int32)
  plane = gather(x, N, cast(image, int32))
  rows = gather(plane, H, top) * (1 - (r - floor(r))) + gather(plane, H, minimum(top + 1, size(H) - 1)) * (r - floor(r))
  value = gather(rows, W, left) * (1 - (c - floor(c))) + gather(rows, W, minimum(left + 1, size(W) - 1)) * (c - floor(c))
  y = sum(where(counts, value, 0), (I, J)) / maximum(down * across, 1)
