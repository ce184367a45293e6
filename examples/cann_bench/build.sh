#!/usr/bin/env bash
# Generates the Triton kernels and builds dist/cann_bench-*.whl. It needs opreg; the wheel does not.
set -euo pipefail
cd "$(dirname "$0")"

# Each op that a wrapper imports: from specs/, or else from opreg's catalogue.
ops=$(sed -n 's/^from \.kernels\.\([a-z0-9_]*\) import .*/\1/p' cann_bench/*.py | sort -u)
opreg gen --backend triton $ops

rm -rf build dist
python -m pip wheel . --no-deps --no-build-isolation --wheel-dir dist
