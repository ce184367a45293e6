"""Liger's kernels under the specs' signatures."""

from liger_kernel.ops import LigerRMSNormFunction, LigerSiLUMulFunction, LigerSoftmaxFunction


def softmax(x):
    return LigerSoftmaxFunction.apply(x)


def rms_norm(x, weight, eps):
    return LigerRMSNormFunction.apply(x, weight, eps)


def swiglu(gate, up):
    return LigerSiLUMulFunction.apply(gate, up)
