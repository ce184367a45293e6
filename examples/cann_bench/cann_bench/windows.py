"""Convolutions, pooling and resampling. A window is an axis of its own, which the kernel gathers along."""

import math

from .kernels.adaptive_mean import adaptive_mean
from .kernels.conv2d import conv2d
from .kernels.conv3d_weight_grad import conv3d_weight_grad
from .kernels.depthwise_conv2d import depthwise_conv2d
from .kernels.dilate import dilate
from .kernels.grid_sample import grid_sample
from .kernels.pool_regions import pool_regions
from .kernels.resize import resize


def conv_2d(x, filter, bias, strides, pads, dilations=(1, 1)):
    """`pads` is top, bottom, left and right."""
    size = _output_size(x.shape[2:], filter.shape[2:], strides, [sum(pads[:2]), sum(pads[2:])], dilations)
    return conv2d(x, filter, bias, *size, *strides, *pads[::2], *dilations)


def depthwise_conv_2d(x, weight, bias, kernelSize, stride, padding, dilation, groups):
    size = _output_size(x.shape[2:], kernelSize, stride, [2 * each for each in padding], dilation)
    return depthwise_conv2d(x, weight, bias, *size, *stride, *padding, *dilation)


def conv_3d_backprop_filter(x, grad, strides, pads, dilations, groups=1, filter_size=None):
    return conv3d_weight_grad(x, grad, groups, *filter_size[2:], *strides, *pads[::2], *dilations)


def dilation_2d(
    x, filter, strides, rates, padding_mode="SAME", pads=(0, 0, 0, 0), ceil_mode=False, data_format="NHWC"
):
    is_channels_last = data_format == "NHWC"
    if is_channels_last:
        x, filter = x.permute(0, 3, 1, 2), filter.permute(2, 0, 1)
    extents, window, strides, rates = x.shape[2:], filter.shape[1:], strides[1:3], rates[1:3]
    padding, before = [sum(pads[:2]), sum(pads[2:])], pads[::2]
    if padding_mode == "SAME":
        reached = [
            (n - 1) // s * s + (k - 1) * r + 1
            for n, k, s, r in zip(extents, window, strides, rates, strict=True)
        ]
        padding = [max(end - n, 0) for end, n in zip(reached, extents, strict=True)]
        before = [each // 2 for each in padding]
    elif ceil_mode and padding_mode != "VALID":
        padding = [each + stride - 1 for each, stride in zip(padding, strides, strict=True)]
    size, (batch, channels) = _output_size(extents, window, strides, padding, rates), x.shape[:2]
    y = x.new_empty((batch, *size, channels) if is_channels_last else (batch, channels, *size))
    dilate(x, filter, *size, *strides, *before, *rates, out=y.permute(0, 3, 1, 2) if is_channels_last else y)
    return y


def adaptive_avg_pool_3d(x, output_size):
    pairs = zip(x.shape[2:], output_size, strict=True)
    longest = [(n + size - math.gcd(n, size) + size - 1) // size for n, size in pairs]
    return adaptive_mean(x, *output_size, *longest)


def resize_bilinear(x, output_size=None, align_corners=False, scale_factor=None):
    sizes, lines = [], []
    for axis, extent in enumerate(x.shape[2:]):
        sizes.append(output_size[axis] if output_size else math.floor(extent * scale_factor[axis]))
        if align_corners:
            lines += [(extent - 1) / max(sizes[-1] - 1, 1), 0.0]
        else:
            step = extent / sizes[-1] if output_size else 1 / scale_factor[axis]
            lines += [step, (step - 1) / 2]
    return resize(x, *sizes, *lines)


def grid_sampler_3d(x, grid, interpolation_mode="bilinear", padding_mode="zeros", align_corners=False):
    corners = {"bilinear": 8, "nearest": 1}[interpolation_mode]
    return grid_sample(x, grid, corners, align_corners, padding_mode)


def roi_align(x, boxes, outputHeight, outputWidth, spatial_scale, sampling_ratio=-1, aligned=False):
    """Where a box decides its own samples, a bin gets at most one for each row and column of the image."""
    samples = [sampling_ratio] * 2 if sampling_ratio > 0 else x.shape[2:]
    return pool_regions(x, boxes, outputHeight, outputWidth, *samples, spatial_scale, sampling_ratio, aligned)


def _output_size(extents, window, strides, padding, dilations):
    axes = zip(extents, window, strides, padding, dilations, strict=True)
    return [(n + pad - (k - 1) * dilation - 1) // stride + 1 for n, k, stride, pad, dilation in axes]
