"""The two engines, and the command line that names their checkouts."""

import argparse
from pathlib import Path

import sgl_calls
import vllm_calls

SPECS = Path(__file__).with_name("specs")
ENGINES = {
    "vllm-ascend": ("vllm_ascend", vllm_calls.KERNELS),
    "sgl-kernel-npu": ("python/sgl_kernel_npu/sgl_kernel_npu", sgl_calls.KERNELS),
}


def parser_for(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for engine in ENGINES:
        parser.add_argument(f"--{engine}", type=Path, metavar="CHECKOUT", dest=engine)
    parser.add_argument("only", nargs="*", metavar="SPEC", help="names of specs; all by default")
    return parser


def chosen(options):
    """Each kernel that the options ask for, after its engine and its file."""
    return [
        (engine, options[engine] / package / kernel.file, kernel)
        for engine, (package, kernels) in ENGINES.items()
        for kernel in kernels
        if options[engine] and kernel.spec in (options["only"] or [kernel.spec])
    ]
