"""One file that needs only NumPy: the golden's formula, the functions that it calls, and a checked call."""

import re
from collections.abc import Sequence

from opreg.emit.excerpts import functions_for
from opreg.op import Op, Variant
from opreg.testing.derive import UNTILED
from opreg.testing.standalone import written_out
from opreg_numpy import source
from opreg_numpy.export_calling import Body
from opreg_numpy.export_steps import SteppedBody


def export(op: Op, variants: Sequence[Variant]) -> dict[str, str]:
    golden = source.formula_of(op, variants)
    formula = re.sub(r"\b(?:fn|moving)\.(?=\w+\()", "_", golden.source)  # its functions are this file's own
    body = (SteppedBody if op.signature.steps else Body)(op, variants, golden.reads)
    definitions = [*body.helpers, *_functions(formula), formula]
    has_bfloat16 = any("bfloat16" in variant.tensors.values() for variant in variants)
    module = source.TEMPLATES.render(
        "export.py.j2",
        op=op,
        needs_math=re.search(r"\bmath\.\w", "\n".join([*definitions, *body.lines])),
        has_bfloat16=has_bfloat16,
        definitions=definitions,
        body=body,
    )
    written = written_out(op, variants, UNTILED, strided=True)
    updated = [output.updates for output in op.signature.outputs if output.updates]
    test = source.TEMPLATES.render("export_test.py.j2", op=op, written=written, updated=updated)
    return {f"{op.name}.py": module, f"test_{op.name}.py": test}


def _functions(formula: str) -> list[str]:
    """Those of the support modules that the formula calls, made private."""
    paths = (source.HERE / "support" / name for name in ("_functions.py", "_moving.py"))
    module = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    module = re.sub(r"^(def )?([a-z]\w*)(?=\(| = )", r"\1_\2", module, flags=re.MULTILINE)
    module = re.sub(r"^( +def \w+\(\*\w+): .*", r"\1):", module, flags=re.MULTILINE)  # an inner annotation
    assigned = [
        line for line, name in re.findall(r"^((_\w+) = .*)", module, re.MULTILINE) if f"{name}(" in formula
    ]
    functions = functions_for([formula, *assigned], module)
    return [*functions, "\n".join(assigned)] if assigned else functions
