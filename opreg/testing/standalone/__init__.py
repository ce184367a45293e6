"""Write an op's cases and bounds out, for a test that needs NumPy and no opreg.

The test has a few seeded cases and the formula in float64. Each case's `rtol` and `atol` are worked out here:
they are the least that hold every acceptance interval of that case's own values.
"""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opreg.dtypes import FLOATS
from opreg.emit import Templates, lining, torch_checks
from opreg.emit.excerpts import functions_for
from opreg.errors import Unsupported
from opreg.op import Op, Variant
from opreg.testing.case import Case
from opreg.testing.standalone import reference, support
from opreg.testing.standalone.calibration import Open, calibrated
from opreg.testing.standalone.selection import wanted_cases
from opreg.testing.tiles import Tiler
from opreg.testing.values import declared_range

HERE = Path(__file__).parent
TEMPLATES = Templates(HERE)
_TEXT_WIDTH = 64  # no formatter breaks a string
_OWN_NAMES = (
    "inspect",
    "math",
    "mock",
    "np",
    "os",
    "pytest",
    "torch",
    "draw",
    "expected",
    "on_device",
    "reference",
    "rounded",
    "results",
    "to_numpy",
)


class WrittenOut(NamedTuple):
    """`imports` and then `definitions` make a module with CASES, `draw(case)` and `expected(case)`."""

    imports: str
    definitions: str
    cases: list[Case]  # by their names in CASES
    defaults: str  # a dict of the attributes' defaults, but for dtypes; empty if there are none

    @property
    def source(self) -> str:
        return f"{self.imports}\n{self.definitions}"


def written_out(op: Op, variants: Sequence[Variant], tiler: Tiler, strided: bool = False) -> WrittenOut:
    """Without `strided`, every tensor is row-major and has its whole declared shape."""
    bodies = {variant: tuple(reference.body(op, variant)) for variant in variants}
    functions: dict[tuple[str, ...], str] = {}  # each body's name
    for variant, body in bodies.items():
        is_alone = len(set(bodies.values())) == 1
        functions.setdefault(
            body, "reference" if is_alone else f"reference_{variant.label.replace('-', '_')}"
        )
    references = TEMPLATES.render(
        "references.py.j2", functions=functions, parameters=reference.parameters(op)
    )
    modules = lining.HELPERS, HERE / "form_helpers.py", torch_checks.HELPERS
    helpers = "\n".join(path.read_text(encoding="utf-8") for path in modules)
    references = "\n\n\n".join([*functions_for([references], helpers), references])
    scope: dict[str, Any] = {"np": np, "math": math, "rounded": support.rounded}
    exec(references, scope)

    cases: dict[str, tuple[Case, support.Case]] = {}
    useful: list[Case] = []
    reasons: dict[Variant, Open] = {}  # for which a case that may have any values is of no use
    for variant, sketch, suffix, values in wanted_cases(op, variants, tiler, strided):
        if (case := sketch.fit(op, variant)) is None:
            continue
        name = f"{case.name}-{suffix}" if suffix else case.name
        attrs = {key: _short(value) for key, value in case.attrs.items()}
        case = replace(case, name=name, attrs=attrs if replace(case, attrs=attrs).is_allowed else case.attrs)
        case = tiler.placed(case)
        found = calibrated(case, scope[functions[bodies[variant]]], values, may_be_tamed=not suffix)
        if isinstance(found, Open):
            reason = found
        else:
            cases[name] = case, found.written
            reason = Open("its results are too uncertain, or too often NaN, to prove anything")
            if found.is_useful:
                useful.append(case)
                continue
        if not suffix:
            reasons.setdefault(variant, reason)
    _check_all_are_met(op, useful, variants, tiler, reasons)

    copied = (HERE / "support.py").read_text(encoding="utf-8").partition("import numpy as np\n")[2]
    texts = {name: _text(written) for name, (_, written) in cases.items()}
    defaults = {a.name: a.default for a in op.signature.attrs if not a.required and not a.sets}
    return WrittenOut(
        TEMPLATES.render("imports.py.j2", needs_math="math." in references),
        TEMPLATES.render("definitions.py.j2", support=copied, references=references, cases=texts),
        [case for case, _ in cases.values()],
        _text(defaults) if defaults else "",
    )


def pytest_file(
    op: Op,
    variants: Sequence[Variant],
    tiler: Tiler,
    imports: str,
    function: str,
    device: str = "npu",
    one_core: Mapping[str, int] | None = None,
    for_interpreter: str = "",
) -> str:
    """The test of a function that takes and returns torch tensors. TEST_DEVICE overrides `device`.

    The function copies a stepped tensor, and a small case gives no core a second tile. So with `one_core`,
    the constants that put its kernels on one core, the stepped cases run again: there, and with pitched rows.
    `for_interpreter` is what the test needs under TRITON_INTERPRET=1, where its device is then the CPU.
    """
    if function in _OWN_NAMES:
        raise Unsupported(f"the exported test needs the name `{function}` for itself; rename the op")
    written = written_out(op, variants, tiler, strided=True)
    stepped = [case.name for case in written.cases if "stepped" in case.storage.values()]
    return TEMPLATES.render(
        "test.py.j2",
        op=op,
        written=written,
        imports=imports,
        function=function,
        device=device,
        one_core=one_core,
        for_interpreter=for_interpreter,
        again=[] if one_core is None else stepped,
        dtype_attrs=[attribute.name for attribute in op.signature.attrs if attribute.sets],
        updated={output.updates: k for k, output in enumerate(op.signature.outputs) if output.updates},
    )


def _check_all_are_met(
    op: Op, cases: Sequence[Case], variants: Sequence[Variant], tiler: Tiler, reasons: Mapping[Variant, Open]
) -> None:
    programs = {name for case in cases for name in (case.program or "").split(" + ")}
    unmet = [variant for variant in variants if all(case.variant is not variant for case in cases)]
    unmet += [variant for variant in variants if not programs.issuperset(tiler.programs(variant))]
    if not unmet:
        return
    reason, is_about_indices = reasons.get(unmet[0], Open("the formula leaves some results open"))
    suspects = [
        name for name in op.spec.inputs if not (is_about_indices and unmet[0].tensors[name] in FLOATS)
    ]
    free = ", ".join(f"`{name}`" for name in suspects if not declared_range(op, name))
    raise Unsupported(
        f"no test can be written out for {op.name} in {unmet[0].label}: on ordinary values {reason}. "
        "Give the inputs that lead to it a narrow `range` in the spec"
        + (f". These have none: {free}" if free else "")
    )


def _short(value: Any) -> Any:
    """A float with few digits, all of which float32 holds."""
    if not isinstance(value, float) or not math.isfinite(value) or not value:
        return value
    fraction, exponent = math.frexp(value)
    return math.ldexp(round(fraction * 16), exponent - 4)


def _text(value: Any) -> str:
    """Like `repr`, but a named tuple leaves out its defaults, and a function goes by its name."""
    if hasattr(value, "_field_defaults"):
        arguments = []
        for field, item in value._asdict().items():
            if field not in value._field_defaults:
                arguments.append(_text(item))
            elif item != value._field_defaults[field]:
                arguments.append(f"{field}={_text(item)}")
        return f"{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_text(item)}" for key, item in value.items()) + "}"
    if callable(value):
        return str(value.__name__)
    if isinstance(value, str) and len(value) > _TEXT_WIDTH:
        return f"({' '.join(map(repr, textwrap.wrap(value, _TEXT_WIDTH, drop_whitespace=False)))})"
    if isinstance(value, float):
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    return repr(value)
