# Each survivor of the default sample, under its verdict and reason. Both are model-labelled.
# They are for the schedule that the CPU routes run, which is Ascend's.

change no result:
  The value belongs to lanes or branches that a later selection discards:
    - 'triton var: in var_streamed, ut_offsets, mask, other=[0 => 1], eviction_p'
    - 'triton layer_norm: in layer_norm_split_sum_2, ), tl.where(is_centred, [0 => 1], deviation'
    - 'triton causal_conv1d_update: in causal_conv1d_update_1_kernel, ere(later_below_size_P, [float("nan") => 0.0], 0)'
    - 'triton bitwise_left_shift: in bitwise_left_shift_int64_kernel, .where(in_range, other, [0 => 1]), 0)'
    - 'triton causal_conv1d: in causal_conv1d_kernel, at, tl.where(condition, [float("nan") => 0.0], 0)'
    - 'triton index_add: in index_add_4_float32_integer_kernel, tl.where(inside, index, [0 => 1])'
    - 'triton rms_norm_backward: in rms_norm_backward_1_with_sums, _y_offsets, mask, other=[0 => 1]).to(tl.floa'
    - 'cpp embedding: in ops/embedding.h, tion = inside ? input : [0 => 1];'
  The row's NaN or infinity reaches the result by another way:
    - 'triton scaled_masked_softmax: in scaled_masked_softmax_streamed, new_highest = [fn.maximum( => tl.maximum(]highest, max'
    - 'triton swiglu_quant: in swiglu_quant_streamed, x_0 = [tl.load(x_ptr + x_offsets, mask, evictio => tl.where(float("-inf") == tl.load(x_ptr + x_offset]'
    - 'triton log_softmax: in log_softmax_split_amax_sum, new_highest = [fn.maximum( => tl.maximum(]highest, max'
    - 'triton layer_norm: in layer_norm_streamed, x = [tl.load(x_ptr + x_offsets, mask, other=0 => tl.where(float("-inf") == tl.load(x_ptr + x_offset] (3)'
    - 'triton layer_norm: in layer_norm_split_sum_2, x = [tl.load(x_ptr + x_offsets, mask).to(tl.f => tl.where(tl.load(x_ptr + x_offsets, mask).to(tl.fl]'
    - 'triton window_attention: in window_attention_split_amax_dot_sum, shift = tl.where([tl.abs( => fn.neg(]new_highest)'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_streamed, x = [tl.load(x_ptr + x_offsets, mask, other=0 => tl.where(tl.load(x_ptr + x_offsets, mask, other=0)]'
  The value only meets a factor or an exponential that is 0:
    - 'triton log_softmax: in log_softmax_kept, at("inf"), new_highest, [0 => 1])'
    - 'triton window_attention: in window_attention_streamed, weighted [= tl.zeros( => = 1 + tl.zeros(](BLOCK_Q, BL'
    - 'triton paged_attention: in paged_attention_split_combine, here(peak_is_minus_inf, [0 => 1], peak)))'
    - 'triton causal_attention: in causal_attention_streamed, total [= tl.zeros( => = 1 + tl.zeros(](BLOCK_Q,),'
    - 'cpp causal_attention: in ops/causal_attention.h, nfinity ? new_highest : [0.0 => 1.0]f;'
    - 'pypto softmax: in softmax_2d_split_store, est_is_finite, highest, [0.0 => 1.0])'
  Integers have no NaN:
    - 'triton topk: in topk_int32_streamed, running_indices = [fn.minimum( => tl.minimum(]'
    - 'triton partial_min: in partial_min_integer_kernel, y = tl.where(condition, [fn.minimum( => tl.minimum(]a, b), a)'
  The reduced values are never negative, so zero pads them as well as minus infinity does:
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_split_store, ((BLOCK_ROWS, BLOCK_H), [float("-inf") => 0.0], tl.float32'
    - 'triton group_quant: in group_quant_kept, group_size), tl.abs(x), [float("-inf") => 0.0])'
    - 'triton dynamic_quant: in dynamic_quant_streamed, .less(h, H), tl.abs(y), [float("-inf") => 0.0]))'
  The sign of a zero is lost in the exponential that follows:
    - 'triton causal_conv1d_update: in causal_conv1d_update_1_kernel, al, added / (1 + fn.exp([fn.neg( => -(]added))), x)'
    - 'triton gated_mlp: in gated_mlp_streamed, y = gate / (1 + fn.exp([fn.neg( => -(]gate))) * up'
  Ascend's schedule gives this tile one element along that axis, or this stride the value 1:
    - 'triton scaled_masked_softmax: in scaled_masked_softmax_split_amax_sum, inside = (row[ < => <= ]n_rows) & (k'
    - 'triton scaled_masked_softmax: in scaled_masked_softmax_split_store, _stride_row + partial * [total_by_share_stride_partial => 1]'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_streamed, mask = [(row < n_rows) => (row <= n_rows)] & (h < H) (3)'
    - 'triton causal_conv1d: in causal_conv1d_kernel, w, W), chosen * weight, [0 => 1])'
  The op gives the same when it is launched twice:
    - 'triton gated_mlp: in _launcher.py, s, addresses, described [in self.launches: => in self.launches * 2:]'
    - 'triton store_kv_cache: in _launcher.py, s, addresses, described [in self.launches: => in self.launches * 2:]'
  This op or dtype never reaches the edit:
    - 'triton index_add: in _dispatch/shapes.py, positions = [{number % rank for => {min(number, 1) % rank for] number in n'
    - 'triton cumsum: in cumsum_int64_streamed, [tl.store(y_ptr + batch * y_stride_batch => tl.store(y_ptr + batch * y_stride_batch + row * y_], mask)'
    - 'triton cumsum: in _dispatch/shapes.py, positions = [{number % rank for => {max(number, -1) % rank for] number in n'
    - 'triton cummax: in _dispatch/shapes.py, axis in enumerate(axes) [if position in positions] => if position in positions][-1:]]'
    - 'triton bmm: in _dispatch/plan.py, ents.items() if axis in [wanted and extent != 1 => wanted and extent not in (1, 2)]]'
    - 'pypto softmax: in _launch.py, in updated.values() and [not window.is_dense => False]:'
  A scaled value is at most 127 in size:
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_held, m(fn.round(y / scale), -[128 => 129]), 127)'
    - 'triton group_quant: in group_quant_held, m(fn.round(x / scale), -[128 => 129]), 127)'
  The store is masked by the same condition:
    - 'triton causal_conv1d_update: in causal_conv1d_update_2_kernel, position[ = tl.where(condition, slots, 0) => = slots]'
  The values are in falling order, so the first tile has their maximum:
    - 'triton softmax_router: in softmax_router_3_kernel, k = [trip * => trip // 2 * ]BLOCK_K + k_ (3)'
  Minus infinity and zero both give zero:
    - 'triton relu: in relu_float_kernel, input = [tl.load(input_ptr + input_offsets, mask) => tl.where(float("-inf") == tl.load(input_ptr + inpu]'
  It only masks a tile that needed no mask:
    - 'triton window_attention_backward_query: in window_attention_backward_query_2_streamed, int64) + size_K - size_Q[ + => - ]1, K).to(IND'
  No forward saves a root of minus infinity:
    - 'triton std_backward: in std_backward_kernel, root = [tiles.load(root_ptr, root_offsets, in_ro => tl.where(float("-inf") == tiles.load(root_ptr, roo]'
  Truncation to an integer removes the difference:
    - 'pypto topk: in topk_int32_kernel, ypto.where(condition_2, [1.0 => 1.01], 0.0))'
    - 'pypto floor_divide: in floor_divide_int16_kernel, [pypto.lt( => pypto.le(]input_as_flo'
  Half of zero is zero:
    - 'pypto gelu: in gelu_kernel, offsets, valid = [[0 => 0 // 2], element],'

stay within the bounds:
  Either side of the threshold is accurate:
    - 'triton var: in var_held, ced = tl.abs(drift_left)[ <= => < ]tl.abs(drift'
    - 'triton var: in var_held, eft) <= tl.abs(drift) * [2.0 => 2.02]**-20'
    - 'triton group_norm: in group_norm_split_store, _narrow = (plain_squares[ <= => < ]mean_squared'
    - 'triton group_norm: in group_norm_held, = tl.abs(rough) > 2.0**[50 => 51]'
    - 'triton layer_norm: in layer_norm_kept, ced = tl.abs(drift_left)[ <= => < ]tl.abs(drift'
    - 'triton layer_norm: in layer_norm_held, ared * narrow_limit) & ([tl.abs( => fn.neg(]rough) < flo'
    - 'triton floor_divide: in floor_divide_float_kernel, l.where(tl.abs(ratio) < [2.0 => 2.02]**30, fn.cop'
    - 'cpp layer_norm: in ops/layer_norm.h, _narrow = (plain_squares[ <= => < ]mean_squared'
    - 'pypto layer_norm: in layer_norm_split_store, [pypto.le( => pypto.lt(]plain_square'
  Only ties round otherwise, and the division before them may err by 2 ULP:
    - 'triton swiglu_quant: in swiglu_quant_streamed, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_kept, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton group_quant: in group_quant_kept, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]x / scale),'
    - 'triton floor_divide: in floor_divide_float_kernel, whole = [fn.round( => tl.floor(0.5 + ](input - res'
    - 'triton dynamic_quant: in dynamic_quant_kept, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'cpp floor_divide: in ops/floor_divide.h, [std::nearbyint( => std::round(](input - res'
  It changes only the integer that a NaN is cast to, which may be any:
    - 'triton swiglu_quant: in swiglu_quant_streamed, q = [fn.minimum( => tl.minimum(]fn.maximum(f'
  It changes only a NaN from an overflow into the true 0:
    - 'cpp logsumexp_backward: in ops/logsumexp_backward.h, bs(peak) == kInfinity ? [0.0 => 1.0]f : peak));'

missed:
  It needs a long row within a rounding of the point where a variance takes its second loop:
    - 'triton var: in var_split_sum_2, [running_raw_squares += tl.where(fn.less( => running_raw_squares = (running_raw_squares + tl.wh] sum_'
    - 'triton group_norm: in group_norm_split_store, _squares) & (raw_squares[ < => <= ]float("inf")'
  The interpreter loads masked lanes as 0, and Triton promises no value there:
    - 'triton group_norm: in group_norm_split_sum_2, g_sum_input += tl.where([fn.less(partial, n_partials) => fn.less(partial, n_partials) | True], sum_input_'
    - 'triton rms_norm_backward: in rms_norm_backward_1_split_sum, ot_of_share += tl.where([fn.less(h, H) => fn.less(h, H) | True], grad_produ'
  The interpreter gives 0 for a shift by -1, and compiled code need not:
    - 'triton bitwise_left_shift: in bitwise_left_shift_int32_kernel, in_range = [fn.at_most(0, => fn.at_most(-1, ]other) & fn.'
  It needs an empty share on Ascend's cube, whose accumulator is then stale:
    - 'triton gated_mlp: in gated_mlp_split_dot, e = cube.zero_unless(end[ > => >= ]begin, up_of'
  It needs more than 2,048 trips in one share:
    - 'triton sum: in sum_bool_int64_split_sum, [running_y_of_share += tl.where(fn.less(d => running_y_of_share = (running_y_of_share + tl.wher] y_of'
  It leaves part of a temporary unwritten, and fresh memory held the zeros that belong there:
    - 'triton gather_backward: in gather_backward_1_kernel, a = tile[ % a_tiles => % 1] * BLOCK_A +'
  It needs a constant row, and a float32 bias exactly between two halves:
    - 'cpp layer_norm: in opreg/half.h, ts + (1u << (count - 1))[ - 1 + (bits >> count & 1) => ]) >> count;'
  It needs an int64 index just past 2**31:
    - 'pypto embedding: in embedding_float_int64_kernel, , 0.0), pypto.lt(rough, [2147483648.0 => 2168958484.48]))'
  No long row had its largest magnitude in the last share:
    - 'pypto dynamic_quant: in dynamic_quant_split_store, alid_shape=[valid_rows, [n_shares => n_shares - 1]],'
