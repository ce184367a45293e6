"""Count the bytes and vector instructions of hand-written kernels and of their specs, and print a table.

    python counts.py --vllm-ascend ~/vllm-ascend --sgl-kernel-npu ~/sgl-kernel-npu

This executes those kernels and their launchers, so name only checkouts that you trust.
"""

import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import engines
import torch
from counted_calls import CALLS, CATALOGUE_NAMES


def main():
    parser = engines.parser_for(__doc__)
    options = vars(parser.parse_args())
    specs = {CATALOGUE_NAMES.get(spec, spec): spec for spec in CALLS}  # by the name of what is counted
    options["only"] = [specs.get(name, name) for name in options["only"]]
    chosen = [each for each in engines.chosen(options) if each[2].spec in CALLS]
    if not chosen:
        parser.error(f"name a checkout, and only specs among {', '.join(specs)}")

    print("| Spec | Their bytes | Ours / theirs | Their instructions | Ours / theirs | Scalar accesses |")
    print("| --- " + "| ---: " * 5 + "|")
    failures = 0
    # A process that has interpreted a kernel can no longer compile one.
    interpreting, compiling = (ProcessPoolExecutor(1, get_context("spawn")) for _ in range(2))
    with interpreting, compiling:
        for _, path, kernel in chosen:
            moved = interpreting.submit(both_sides, "counting_bytes", path, kernel.spec)
            compiled = compiling.submit(both_sides, "counting_instructions", path, kernel.spec)
            try:
                cells = _cells(*moved.result(), *compiled.result())
            except Exception as error:  # the engines move on, and one changed kernel should not hide the rest
                said = " ".join(f"{type(error).__name__}: {error}".split())
                cells, failures = [f"did not run: {said[-200:]}"], failures + 1
            print(f"| `{CATALOGUE_NAMES.get(kernel.spec, kernel.spec)}` | {' | '.join(cells)} |", flush=True)
    return int(failures > 0)


def both_sides(counter, path, spec):
    """The original's count, and then the spec's."""
    count = importlib.import_module(counter).count
    import launches  # it imports Triton, so the counter must first have chosen the interpreter or not

    (kernel,) = (each for _, kernels in engines.ENGINES.values() for each in kernels if each.spec == spec)
    torch.manual_seed(0)
    arguments = CALLS[spec]()
    return count(launches.of_original(path, kernel, arguments)), count(launches.of_spec(spec, arguments))


def _cells(their_bytes, our_bytes, theirs, ours):
    return [
        f"{their_bytes:,}",
        f"{our_bytes / their_bytes:.3f}",
        f"{theirs.vector_instructions:,}",
        f"{ours.vector_instructions / theirs.vector_instructions:.2f}",
        f"{theirs.scalar_accesses:,} and {ours.scalar_accesses:,}",
    ]


if __name__ == "__main__":
    sys.exit(main())
