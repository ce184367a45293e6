from opreg.cli import common


def check(ops: common.OpsArgument = None, specs: common.SpecsOption = None) -> None:
    """Validate specs, and write nothing."""
    selection = common.select(ops, specs)
    print(f"{len(selection.ops)} valid")
    selection.raise_problems()
