# Each survivor of the default sample, under its verdict and reason. Both are model-labelled.
# They are for the schedule that the CPU routes run, which is Ascend's.

change no result:
  The value belongs to lanes or branches that a later selection or mask discards:
    - 'triton layer_norm: in layer_norm_streamed, ), tl.where(is_centred, [0 => 1], deviation'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_streamed, x_offsets, mask, other=[0 => 1], eviction_p'
    - 'triton gather: in gather_float_integer_kernel, [0 => 1],'
    - 'triton embedding: in embedding_kernel, tl.where(inside, input, [0 => 1])'
    - 'triton scatter: in scatter_2_float_integer_kernel, tl.where(inside, index, [0 => 1])'
    - 'cpp topk: in ops/topk.h, int32_t last_position = [0 => 1]; (3)'
  The row's NaN or infinity reaches the result by another way:
    - 'triton log_softmax: in log_softmax_split_store, x = [tl.load(x_ptr + x_offsets, mask, evictio => tl.where(tl.load(x_ptr + x_offsets, mask, eviction]'
    - 'triton causal_attention: in causal_attention_split_amax_sum_dot, new_highest = [fn.maximum( => tl.maximum(]highest, tl.'
    - 'triton softmax: in softmax_split_store, shift = tl.where([tl.abs( => fn.neg(]highest) < f'
    - 'triton rms_norm_backward: in rms_norm_backward_1_split_store, weight = [tl.load(weight_ptr + h * weight_stride_h => tl.where(tl.load(weight_ptr + h * weight_stride_h,]'
  The value only meets a factor or an exponential that is 0:
    - 'triton window_attention: in window_attention_split_amax_dot_sum, total [= tl.zeros( => = 1 + tl.zeros(](BLOCK_Q,),'
    - 'triton softmax: in softmax_streamed, at("inf"), new_highest, [0 => 1])'
    - 'triton paged_attention: in paged_attention_split_combine, ) < float("inf"), peak, [0 => 1])'
    - 'triton logsumexp: in logsumexp_streamed, float("inf"), new_peak, [0 => 1])'
    - 'triton log_softmax: in log_softmax_streamed, at("inf"), new_highest, [0 => 1])'
    - 'triton window_attention_backward_query: in window_attention_backward_query_2_streamed, k, K)[None, :], chosen, [0 => 1]).to(DTYPE_T'
    - 'triton rms_norm_backward: in rms_norm_backward_2_split_sum, _y_offsets, mask, other=[0 => 1]).to(tl.floa'
    - 'pypto softmax: in softmax_2d_split_store, est_is_finite, highest, [0.0 => 1.0])'
  Integers and truth values have no NaN:
    - 'triton any: in any_float_bool_split_amax, running_highest = [fn.maximum( => tl.maximum(]'
    - 'triton softmax_router: in softmax_router_1_streamed, running_lowest = [fn.minimum( => tl.minimum(]running_lowe'
  The reduced values are never negative, so zero pads them as well as minus infinity does:
    - 'triton dynamic_quant: in dynamic_quant_split_combine, als), highest_by_share, [float("-inf") => 0.0])'
    - 'triton swiglu_quant: in swiglu_quant_split_store, ((BLOCK_ROWS, BLOCK_H), [float("-inf") => 0.0], tl.float32'
  The sign of a zero is lost in the exponential that follows:
    - 'triton gated_mlp: in gated_mlp_split_combine, y = gate / (1 + fn.exp([fn.neg( => -(]gate))) * up'
  Ascend's schedule gives this tile one row:
    - 'triton swiglu_quant: in swiglu_quant_split_store, mask = [(row < n_rows) => (row <= n_rows)] & (h < H)'
    - 'triton layer_norm: in layer_norm_streamed, mask = [(row < n_rows) => (row <= n_rows)] & (h < H) (3)'
    - 'triton rms_norm: in rms_norm_split_store, mask = [(row < n_rows) => (row <= n_rows)] & (partial'
  Only CUDA replays a launch:
    - 'triton adamw_step: in _launcher.py, s, addresses, described [in self.launches: => in self.launches * 2:] (2)'
    - 'triton prelu: in _launcher.py, s, addresses, described [in self.launches: => in self.launches * 2:] (2)'
    - 'triton store_kv_cache: in _launcher.py, s, addresses, described [in self.launches: => in self.launches * 2:] (2)'
  The op gives the same when it is launched twice:
    - 'triton store_kv_cache: in _launcher.py, s, addresses, described [in self.launches: => in self.launches * 2:]'
    - 'triton round: in _launcher.py, s, addresses, described [in self.launches: => in self.launches * 2:]'
  This op or dtype never reaches the edit:
    - 'triton index_add: in _dispatch/shapes.py, axis in enumerate(axes) [if position in positions] => if position in positions][-1:]]'
    - 'triton grouped_matmul: in _dispatch/plan.py, ents.items() if axis in [wanted and extent != 1 => wanted and extent not in (1, 2)]]'
    - 'triton cumsum: in cumsum_bool_int64_streamed, [tl.store(y_ptr + batch * y_stride_batch => tl.store(y_ptr + batch * y_stride_batch + row * y_], mask)'
    - 'pypto topk: in _launch.py, in updated.values() and [not window.is_dense => False]:'
  The subscript is computed, and never has the value at which the two tests differ:
    - 'triton causal_conv1d_update: in causal_conv1d_update_1_kernel, inside_2 = [fn.at_most(0, => fn.at_most(-1, ]later) & lat'
    - 'triton grouped_matmul: in grouped_matmul_split_dot, 0, index_G_minus_one) & [fn.less(index_G_minus_one, size_G) => fn.less(index_G_minus_one, size_G + 1)]'
    - 'triton grouped_matmul: in grouped_matmul_streamed, condition = [fn.at_most(0, => fn.at_most(-1, ]index_G_minu'
    - 'triton grouped_matmul: in grouped_matmul_streamed, 0, index_G_minus_one) & [fn.less(index_G_minus_one, size_G) => fn.less(index_G_minus_one, size_G - 1)]'
    - 'triton causal_conv1d: in causal_conv1d_kernel, inside = condition & [fn.less(difference, size_L) => fn.less(difference, size_L + 1)]'
    - 'triton causal_conv1d: in causal_conv1d_kernel, at, tl.where(condition, [float("nan") => 0.0], 0))'
  The loop only gains keys that are masked:
    - 'triton window_attention: in window_attention_streamed, size_K - size_Q - window[ + => - ]1, K).to(IND'
  Minus infinity and zero both give zero:
    - 'triton relu: in relu_float_kernel, input = [tl.load(input_ptr + input_offsets, mask) => tl.where(float("-inf") == tl.load(input_ptr + inpu]'
  No forward saves a root of minus infinity:
    - 'triton std_backward: in std_backward_kernel, root = [tiles.load(root_ptr, root_offsets, in_ro => tl.where(float("-inf") == tiles.load(root_ptr, roo]'
  A later step of the integer division removes the difference:
    - 'pypto floor_divide: in floor_divide_int16_kernel, [pypto.lt( => pypto.le(]input_as_flo'
    - 'pypto floor_divide: in floor_divide_int32_kernel, min_other_minus_other = [pypto.minimum( => pypto.maximum(]other, -othe'

stay within the bounds:
  Either side of the threshold is accurate:
    - 'triton var: in var_held, _squares <= mean_squared[ * => + ]narrow_limit'
    - 'triton var: in var_split_combine, ced = tl.abs(drift_left)[ <= => < ]tl.abs(drift'
    - 'triton var: in var_held, ared * narrow_limit) & ([tl.abs( => fn.neg(]rough) < flo'
    - 'triton var: in var_held, row_limit = count_dim * [0.0625 => 0.063125]'
    - 'triton var: in var_streamed, is_huge = tl.abs(rough)[ > => >= ]2.0**50'
    - 'triton group_norm: in group_norm_held, is_huge = tl.abs(rough)[ > => >= ]2.0**50'
    - 'triton group_norm: in group_norm_split_store, ced = tl.abs(drift_left)[ <= => < ]tl.abs(drift'
    - 'triton layer_norm: in layer_norm_streamed, rror = (tl.sqrt(count_H)[ + => - ]8) * 2.0**-2'
    - 'triton layer_norm: in layer_norm_streamed, _narrow = (plain_squares[ <= => < ]mean_squared'
    - 'cpp layer_norm: in ops/layer_norm.h, t narrow_limit = count_h[ * => + ]0.0625f;'
    - 'cpp layer_norm: in ops/layer_norm.h, bool is_huge = abs_rough[ > => >= ]112589990000'
    - 'cpp layer_norm: in ops/layer_norm.h, _narrow = (plain_squares[ <= => < ]mean_squared'
    - 'cpp layer_norm: in ops/layer_norm.h, l is_huge = abs_rough > [1125899900000000.0 => 1137158899000000.0]f;'
    - 'triton floor_divide: in floor_divide_float_kernel, l.where(tl.abs(ratio) < [2.0 => 2.02]**30, fn.cop'
    - 'pypto floor_divide: in floor_divide_float_kernel, _one = pypto.lt(bottom, [1.0 => 1.01])'
  Only ties round otherwise, and what comes before them may err:
    - 'triton swiglu_quant: in swiglu_quant_streamed, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton dynamic_quant: in dynamic_quant_streamed, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]y / scale),'
    - 'triton group_quant: in group_quant_held, = fn.minimum(fn.maximum([fn.round( => tl.floor(0.5 + ]x / scale),'
    - 'triton floor_divide: in floor_divide_float_kernel, whole = [fn.round( => tl.floor(0.5 + ](input - res'
    - 'cpp causal_attention: in opreg/half.h, ts + (1u << (count - 1))[ - 1 + (bits >> count & 1) => ]) >> count;'
    - 'cpp dynamic_quant: in ops/dynamic_quant.h, 2::minimum(f32::maximum([std::nearbyint( => std::round(]y / scale),'
  It changes only the integer that a NaN is cast to, which may be any:
    - 'triton swiglu_quant: in swiglu_quant_split_store, x_0 = [tl.load(x_ptr + x_offsets, mask, evictio => tl.where(tl.load(x_ptr + x_offsets, mask, eviction]'
    - 'triton dynamic_quant: in dynamic_quant_split_store, q = [fn.minimum( => tl.minimum(]fn.maximum(f'
    - 'triton group_quant: in group_quant_split_store, q = [fn.minimum( => tl.minimum(]fn.maximum(f'
    - 'triton add_rms_norm_quant: in add_rms_norm_quant_split_store, weight = [tl.load(weight_ptr + h * weight_stride_h => tl.where(tl.load(weight_ptr + h * weight_stride_h,]'
    - 'cpp dynamic_quant: in ops/dynamic_quant.h, smaller = f32::minimum([f32::maximum( => std::fmax(]std::nearbyi'
    - 'cpp dynamic_quant: in ops/dynamic_quant.h, const float smaller = [f32::minimum( => std::fmin(]f32::maximum'
  It changes only the quotient of an integer and 0, which may be any:
    - 'cpp floor_divide: in ops/floor_divide.h, e < T(0)) != (other < T([0 => 1])));'
  It changes only the sign of a zero inside a formula, which may be either:
    - 'triton adamw_step: in adamw_step_kernel, inverse_root = fn.rsqrt([fn.neg( => -(]fn.expm1(ste'
  It changes only a NaN from an overflow into the true 0:
    - 'cpp logsumexp_backward: in ops/logsumexp_backward.h, bs(peak) == kInfinity ? [0.0 => 1.0]f : peak));'

missed:
  It needs a constant row so long that its offsets' squares do not add up exactly:
    - 'triton group_norm: in group_norm_streamed, = tl.abs(drift_left) <= [tl.abs( => fn.neg(]drift) * 2.0'
  It needs a split row with many rows before it and an axis after it:
    - 'pypto amax: in amax_int32_3d_split_amax, valid_rows = [pypto.min(n_rows - row, view_rows) => pypto.min(n_rows - row + 1, view_rows)]'
