"""One file that needs only NumPy: the golden's formula, the functions that it calls, and a checked call."""

import re
from collections.abc import Sequence

from opreg.emit.excerpts import functions_for
from opreg.op import Op, Variant
from opreg.testing.derive import UNTILED
from opreg.testing.standalone import written_out
from opreg_numpy import source
from opreg_numpy.export_calling import Body


def export(op: Op, variants: Sequence[Variant]) -> dict[str, str]:
    golden = source.formula_of(op, variants)
    formula = re.sub(r"\bfn\.(?=\w+\()", "_", golden.source)  # its functions are this file's own
    body = Body(op, variants, golden.reads)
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
    test = source.TEMPLATES.render("export_test.py.j2", op=op, written=written)
    return {f"{op.name}.py": module, f"test_{op.name}.py": test}


def _functions(formula: str) -> list[str]:
    """Those of _functions.py that the formula calls, made private."""
    module = (source.HERE / "support" / "_functions.py").read_text(encoding="utf-8")
    module = re.sub(r"^(def )?([a-z]\w*)(?=\(| = )", r"\1_\2", module, flags=re.MULTILINE)
    module = re.sub(r"^( +def \w+\(\*\w+): .*", r"\1):", module, flags=re.MULTILINE)  # an inner annotation
    assigned = [
        line for line, name in re.findall(r"^((_\w+) = .*)", module, re.MULTILINE) if f"{name}(" in formula
    ]
    functions = functions_for([formula, *assigned], module)
    return [*functions, "\n".join(assigned)] if assigned else functions
