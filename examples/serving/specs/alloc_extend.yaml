name: alloc_extend
summary: A cache slot for each new token, first in its request's last page and then in free ones.
inputs:
  pre_lens: int32[R]
  seq_lens: int32[R]
  last_loc: int32[R]
  free_pages: int32[F]
attrs:
  page_size: {type: int, min: 1}
  tokens: {type: int, min: 0}
outputs:
  slots: int32[tokens]
semantics: |
  ends = cumsum(seq_lens - pre_lens, R)
  old_pages = (pre_lens + page_size - 1) // page_size
  pages = (seq_lens + page_size - 1) // page_size
  page_ends = cumsum(pages - old_pages, R)
  request = sum(cast(ends <= index(tokens), int32), R)
  position = index(tokens) + gather(seq_lens - ends, R, request)
  is_new = position // page_size >= gather(old_pages, R, request)
  page = gather(free_pages, F, position // page_size + gather(page_ends - pages, R, request), where=is_new)
  slots = where(is_new, page * page_size + position % page_size, gather(last_loc + 1 - pre_lens, R, request) + position)
