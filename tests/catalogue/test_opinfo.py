"""The generated Triton kernels agree with PyTorch on the reference inputs of its OpInfo database.

The full tier runs every input in every dtype, and the quick tier a few small ones for each op. Run this
file by name to see how many ran, and why the others did not.
"""

import functools
import random
from collections import Counter

import numpy as np
import pytest
import torch

import opreg
from opreg.dtypes import DTYPES, FLOATS, INTEGER_RANGES, numpy_dtype
from opreg.spec.catalogue import CATALOGUE, spec_files
from opreg.testing import acceptance, tier

pytestmark = pytest.mark.filterwarnings("ignore")

QUICK_SAMPLES, QUICK_ELEMENTS = 4, 2000
NOT_IN_PYTORCH = ("cast", "half2float", "partial_add", "partial_max", "partial_min", "partial_mul")
ELSEWHERE = ("fused", "matmul", "attention")  # test_matmuls.py has the last two
NAMES = [
    p.stem for p in spec_files(CATALOGUE) if p.parent.name not in ELSEWHERE and p.stem not in NOT_IN_PYTORCH
]


class LeftOut(Exception):
    pass


@functools.cache
def entries(name):
    from torch.testing._internal.common_methods_invocations import op_db

    return [e for e in op_db if e.name.removeprefix("nn.functional.") == name.replace("gelu_tanh", "gelu")]


def samples(name, dtype):
    """Each entry with each of its inputs. The two GELUs share one entry."""
    for entry in (e for e in entries(name) if e.supports_dtype(dtype, "cpu")):
        for sample in entry.reference_inputs("cpu", dtype):
            if (sample.kwargs.get("approximate") == "tanh") == (name == "gelu_tanh"):
                yield entry, sample


def arguments(op, sample):
    """A sample by the names of the op's parameters."""
    args, keywords = [sample.input, *sample.args], dict(sample.kwargs)
    keywords.pop("approximate", None)
    if op.name == "where":
        args[:2] = args[1], args[0]
    elif op.name in ("layer_norm", "rms_norm") and len(args.pop(1)) > 1:
        raise LeftOut("a norm over several axes")
    elif op.name == "var" and ("unbiased" in keywords or isinstance(args[-1], bool)):
        keywords["correction"] = int(keywords.pop("unbiased") if "unbiased" in keywords else args.pop())
    names = [declared.name for declared in (*op.signature.inputs, *op.signature.attrs)]
    for name in keywords.keys() - set(names):
        raise LeftOut(f"the parameter `{name}`")
    given = dict(zip(names[: len(args)], args, strict=True)) | keywords
    if op.name == "prelu" and (given["x"].ndim < 2 or given["weight"].ndim < 1):
        raise LeftOut("prelu without a channel axis")
    return {name: value for name, value in given.items() if value is not None}


def as_array(value, dtype):
    if not torch.is_tensor(value):
        low, high = INTEGER_RANGES.get(dtype, (-np.inf, np.inf))
        if isinstance(value, complex) or (dtype in INTEGER_RANGES and isinstance(value, float)):
            raise LeftOut("type promotion")
        if value < low or value > high:
            raise LeftOut("a number that the dtype cannot hold")
        return np.array(value, numpy_dtype(dtype))
    if value.dtype != getattr(torch, dtype):
        raise LeftOut("type promotion")
    return value.view(torch.int16 if dtype == "bfloat16" else value.dtype).numpy().view(numpy_dtype(dtype))


def pytorchs_result(entry, sample, dtype):
    """In float64, on operands rounded to the dtype as the kernel's are."""

    def widened(value):
        if isinstance(value, float):
            return torch.tensor(value, dtype=dtype).item()
        return value.double() if torch.is_tensor(value) and value.is_floating_point() else value

    keywords = {name: widened(v) if torch.is_tensor(v) else v for name, v in sample.kwargs.items()}
    if entry.name.endswith("rms_norm"):
        keywords.setdefault("eps", torch.finfo(torch.float32).eps)
    if entry.name == "nan_to_num":
        return entry(sample.input, **keywords)  # its defaults are the narrow dtype's limits
    return entry(*map(widened, (sample.input, *sample.args)), **keywords)


def check_sample(op, variant, entry, sample):
    attrs = arguments(op, sample)
    if not any(torch.is_tensor(value) for value in attrs.values()):
        raise LeftOut("no operand is a tensor")
    inputs = {n: as_array(attrs.pop(n), variant.tensors[n]) if n in attrs else None for n in op.spec.inputs}
    for name in (name for name in attrs if op.spec.attrs[name].type == "T"):
        rounded = as_array(attrs[name], variant.dtype).item()
        attrs[name] = attrs[name] if isinstance(attrs[name], float) else rounded  # halves take a float32
    expected = pytorchs_result(entry, sample, getattr(torch, variant.dtype))

    got = op.run(**inputs, **attrs, backend="triton")

    ((strict,), (lenient,)) = (acceptance(op, inputs, attrs, doubles).values() for doubles in (False, True))
    if expected.is_floating_point():
        expected = expected.float().to(getattr(torch, variant.dtype))
    expected = as_array(expected, variant.tensors["y"])
    assert got.shape == expected.shape, sample
    agrees = strict.accepts(got) & (lenient.accepts(expected) | lenient.out_of_range)
    assert agrees.all(), f"got {got[~agrees]}, and PyTorch {expected[~agrees]}, for {sample}"


def quick_share(op):
    """Small samples in one dtype, spread over the dtypes and samples by the op's name."""
    rng = random.Random(op.name)
    variant = rng.choice(
        [v for v in op.variants if entries(op.name)[0].supports_dtype(getattr(torch, v.dtype), "cpu")]
    )
    small = [
        (variant, entry, sample)
        for entry, sample in samples(op.name, getattr(torch, variant.dtype))
        if not torch.is_tensor(sample.input) or sample.input.numel() <= QUICK_ELEMENTS
    ]
    return rng.sample(small, len(small))


def everything(op):
    return ((v, *pair) for v in op.variants for pair in samples(op.name, getattr(torch, v.dtype)))


@pytest.mark.parametrize("name", NAMES)
def test_reference_inputs(name, record_property):
    op, counts = opreg.load(name), Counter()
    for variant, entry, sample in everything(op) if tier() == "full" else quick_share(op):
        try:
            check_sample(op, variant, entry, sample)
            counts["run"] += 1
        except LeftOut as reason:
            counts[f"left out for {reason}"] += 1
        if tier() == "quick" and counts["run"] == QUICK_SAMPLES:
            break
    record_property("opinfo", dict(counts))
    assert counts["run"]


@pytest.mark.parametrize("name", NAMES)
def test_has_each_dtype_that_pytorch_does_not_promote(name):
    entry, ours = entries(name)[0], {variant.dtype for variant in opreg.load(name).variants}
    for dtype in (d for d in DTYPES if d not in ours and entry.supports_dtype(getattr(torch, d), "cpu")):
        sample = next(iter(entry.sample_inputs("cpu", getattr(torch, dtype))))
        assert dtype not in FLOATS
        assert entry(sample.input, *sample.args, **sample.kwargs).is_floating_point(), dtype


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("gelu_tanh", "softsign")])
def test_parameters_have_pytorchs_names_order_and_defaults(name):
    signature, packet = opreg.load(name).signature, getattr(torch.ops.aten, name)
    ours = [declared.name for declared in (*signature.inputs, *signature.attrs) if declared.name != "axis"]
    ours = ["self" if parameter in ("input", "x") else parameter for parameter in ours]
    defaults = {attribute.name: attribute.default for attribute in signature.attrs}

    def matches(overload):
        theirs = {a.name.replace("input", "self"): a for a in getattr(packet, overload)._schema.arguments}
        stated = {n: a.default_value for n, a in theirs.items() if a.default_value not in (None, [])}
        return [n for n in theirs if n in ours] == ours and all(
            defaults.get(n, d) == d for n, d in stated.items()
        )

    assert any(map(matches, packet.overloads()))
