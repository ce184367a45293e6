"""Run hand-written kernels of two serving engines beside the specs that replace them, and print a table.

    python compare.py --vllm-ascend ~/vllm-ascend --sgl-kernel-npu ~/sgl-kernel-npu

This executes those kernels and their launchers, so name only checkouts that you trust.
"""

import os
import sys

os.environ["TRITON_INTERPRET"] = "1"

import engines
import numpy as np
import originals
import torch

import opreg
from opreg.dtypes import numpy_dtype
from opreg_triton.ascend import interpreter


def main():
    parser = engines.parser_for(__doc__)
    parser.add_argument("--backend", default="triton", help="the backend that runs the specs")
    options = vars(parser.parse_args())
    chosen = engines.chosen(options)
    if not chosen:
        parser.error("name a checkout, and only specs of its kernels")

    interpreter.install()
    print("| Engine | Original | Spec | Arguments | Lines of kernel | Lines of spec | Results |")
    print("| --- " * 7 + "|")
    agreeing = 0
    for engine, path, kernel in chosen:
        spec, lines = engines.SPECS / f"{kernel.spec}.yaml", "?"
        try:
            lines = originals.lines_of_code(path, kernel.function)
            verdict = compare(originals.function(path, kernel.function), spec, kernel, options["backend"])
        except Exception as error:  # the engines move on, and one changed kernel should not hide the rest
            verdict = f"did not run: {' '.join(repr(error).split())[-200:]}"
        agreeing += verdict == "agree"
        arguments = "adapted" if kernel.launch else "same"
        cells = [
            engine,
            f"`{kernel.function}`",
            f"`{kernel.spec}`",
            arguments,
            lines,
            lines_of(spec),
            verdict,
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print(f"\n{agreeing} of {len(chosen)} agree")
    return int(agreeing < len(chosen))


def compare(original, spec, kernel, backend):
    """What each returns must agree, and so must its arguments afterwards."""
    op = opreg.load(spec)
    torch.manual_seed(0)
    for arguments in kernel.calls():
        tensors = [name for name, value in arguments.items() if torch.is_tensor(value)]
        theirs = arguments | {name: arguments[name].clone() for name in tensors}
        ours = arguments | {name: as_array(arguments[name]) for name in tensors}
        returned = as_tuple(kernel.launch(original, **theirs) if kernel.launch else original(**theirs))
        expected = [each for each in returned if not any(each is theirs[name] for name in tensors)]
        results = zip(op.signature.outputs, as_tuple(op.run(**ours, backend=backend)), strict=True)
        new = {output.name: result for output, result in results if not output.updates}
        pairs = {name: (new[name], wanted) for name, wanted in zip(new, expected, strict=True)}
        for name, (got, wanted) in (pairs | {name: (ours[name], theirs[name]) for name in tensors}).items():
            if found := difference(got, wanted):
                return f"differ in {name}: {found}"
    return "agree"


def as_array(tensor):
    dtype = numpy_dtype(str(tensor.dtype).removeprefix("torch."))
    return tensor.clone().view(torch.uint8).numpy().view(dtype)


def difference(ours, theirs):
    """An original may round each step to bfloat16, where a spec rounds once."""
    expected = as_array(theirs)
    if (ours.dtype, ours.shape) != (expected.dtype, expected.shape):
        return f"{ours.dtype}{list(ours.shape)} against {expected.dtype}{list(expected.shape)}"
    tolerance = {torch.float32: 1e-5, torch.bfloat16: 2**-5}.get(theirs.dtype, 0)
    is_close = np.isclose(ours.astype(float), expected.astype(float), tolerance, tolerance, equal_nan=True)
    return None if is_close.all() else f"{np.count_nonzero(~is_close)} of {is_close.size} elements"


def as_tuple(returned):
    if returned is None:
        return ()
    return returned if isinstance(returned, tuple) else (returned,)


def lines_of(spec):
    """With the specs of this folder that it calls."""
    files = [spec, *(engines.SPECS / f"{called.name}.yaml" for called in opreg.load(spec).called)]
    lines = [
        line for file in files if file.is_file() for line in file.read_text(encoding="utf-8").splitlines()
    ]
    return sum(bool(line.strip()) for line in lines)


if __name__ == "__main__":
    sys.exit(main())
