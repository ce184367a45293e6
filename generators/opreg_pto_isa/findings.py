"""What `opreg doctor` says of the headers and the compiler that this backend needs."""

import os
import shlex
import subprocess

from opreg.board import Finding
from opreg_pto_isa.headers import WHEEL
from opreg_pto_isa.support._headers import OLDEST, installed, of_cann
from opreg_pto_isa.support._library import simulator_compiler

# PTO-ISA's own condition for a real bfloat16, in common/type.hpp.
_BFLOAT16_PROBE = "#if __cplusplus < 202302L || !defined(__STDCPP_BFLOAT16_T__)\n#error\n#endif\n"
_GCC_ADVICE = (
    "those cases count as not run; for GCC 14, run `micromamba create -p DIR -c conda-forge gxx=14` "
    "(or conda) and set OPREG_PTO_CXX=DIR/bin/g++"
)


def findings() -> list[Finding]:
    return [_headers(), _bfloat16()]


def _headers() -> Finding:
    try:
        own = installed()
    except RuntimeError as error:
        return Finding("PTO-ISA headers", "not usable", str(error), is_fault=True)
    if own:
        return Finding("PTO-ISA headers", f"{own.include}, from {own.origin}")
    cann = of_cann()
    state = f"CANN's lack {', '.join(cann.lacking)}" if cann else "none of your own"
    advice = f"tests fetch the copy in {WHEEL}; set PTO_ISA_PATH to use a checkout from {OLDEST} or later"
    return Finding("PTO-ISA headers", state, advice)


def _bfloat16() -> Finding:
    compiler = simulator_compiler() or os.environ.get("CXX") or "c++"
    command = [*shlex.split(compiler), "-std=c++23", "-E", "-xc++", "-"]
    try:
        has_it = (
            subprocess.run(command, input=_BFLOAT16_PROBE, capture_output=True, text=True).returncode == 0
        )
    except OSError:
        has_it = False
    if has_it:
        return Finding("PTO-ISA simulator", f"has bfloat16, with {compiler}")
    return Finding("PTO-ISA simulator", f"has no bfloat16 with {compiler}", _GCC_ADVICE)
