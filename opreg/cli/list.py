import json

from opreg.cli import common
from opreg.spec.catalogue import PROJECT_SPECS, Catalogue


def list_(
    specs: common.SpecsOption = None,
    backend: common.BackendsOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """List the ops, with the dtypes that each backend has."""
    backends = common.select_backends(backend)
    catalogue = Catalogue(specs or PROJECT_SPECS)
    own = common.load_all(catalogue.own, catalogue)
    built_in = [path for name, path in catalogue.built_in_by_name.items() if name not in own.sources]
    selection = common.load_all(built_in, catalogue).overlaid(own)
    support = {
        op: {b.name: [*dict.fromkeys(variant.dtype for variant in b.variants(op))] for b in backends}
        for op in common.progress(sorted(selection.ops, key=lambda op: op.name), "Lowering")
    }
    if as_json:
        rows = [
            {"name": op.name, "summary": op.spec.summary, "backends": found} for op, found in support.items()
        ]
        print(json.dumps(rows, indent=2))
    else:
        width = max(len(op.name) for op in support)
        for op, found in support.items():
            dtypes = [*dict.fromkeys(variant.dtype for variant in op.variants)]
            lacking = {name: [d for d in dtypes if d not in has] for name, has in found.items()}
            gaps = "".join(f"; {name} lacks {' '.join(gap)}" for name, gap in lacking.items() if gap)
            print(f"{op.name:{width}}  {' '.join(dtypes)}{gaps if op.spec.semantics else '; oracle only'}")
    selection.raise_problems()
