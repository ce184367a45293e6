import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from opreg.backend import CUDA, ExportTarget, backend_names
from opreg.board import DEFAULT_SOC, UnknownChip, chip
from opreg.cli import common
from opreg.emit.generate import finish_export, sort_out
from opreg.emit.writer import write_files
from opreg.errors import Unsupported
from opreg.op import FORMS, Op, Variant
from opreg.runtime.dispatch.wholes import names_in


def export(
    op: common.OpArgument,
    backend: Annotated[str, typer.Option("--backend", autocompletion=backend_names)],
    out: Annotated[Path, typer.Option("--out", file_okay=False, help="The folder for the files.")],
    dtype: Annotated[
        list[str] | None,
        typer.Option(
            "--dtype", show_default="all", help="Such as bfloat16 or float16-int8. May be repeated."
        ),
    ] = None,
    soc: Annotated[str, typer.Option("--soc", help="A chip, a family such as 950, or cuda.")] = DEFAULT_SOC,
    specs: common.SpecsOption = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files that exist.")] = False,
) -> None:
    """Write one kernel and its test as files of your own, which need no opreg."""
    target = _target(soc)
    (chosen,), loaded = common.project_backends([backend]), common.select_one(op, specs)
    if loaded.spec.semantics is None:
        common.fail(f"{loaded.name} has no `semantics`, so there is no kernel to export")
    if forms := [words for form, words in FORMS.items() if form in loaded.forms - chosen.exported_forms]:
        common.fail(
            f"{loaded.name} cannot be exported: the {chosen.name} export does not have {forms[0]} yet"
        )
    asked = [word.strip() for words in dtype or () for word in words.split(",")]
    variants, refusals = sort_out(loaded, common.select_variants(loaded, asked), chosen)
    if refusals and (asked or not variants):
        common.fail("\n".join(map(str, refusals)))
    for refusal in refusals:
        print(refusal)

    _require_plain_checks(loaded, variants)
    drafts = chosen.export(loaded, variants, target)
    files = finish_export(loaded, drafts, chosen.settings.license_header, out)
    changed = [file for file in files if not _holds(out / file.path, file.text)]
    in_the_way = [out / file.path for file in changed if os.path.lexists(out / file.path)]
    if in_the_way and not force:
        lines = [f"{path} exists already" for path in in_the_way]
        advice = "Nothing was written. Choose another folder, or pass --force to overwrite."
        common.fail("\n".join([*lines, advice]), common.CHECK_FAILED)
    write_files(out, changed)
    if changed:  # ruff takes a module for the project's own only once it exists, and then sorts it apart
        settled = finish_export(loaded, drafts, chosen.settings.license_header, out)
        write_files(out, [file for file in settled if not _holds(out / file.path, file.text)])
    for file in files:
        print(f"wrote {out / file.path}" if file in changed else f"{out / file.path} is up to date")


def _require_plain_checks(op: Op, variants: Sequence[Variant]) -> None:
    """Some calls are refused only by the dispatcher, which exported files do without."""
    dtypes = {variant.key for variant in variants}
    checks = [each for each in op.signature.checks if not each.variants or dtypes.intersection(each.variants)]
    if checks:
        read = [name for check in checks for name in names_in(check.expression)]
        named = dict.fromkeys(re.sub("^(index|size|count)_", "", name) for name in read)
        raise Unsupported(
            f"{op.name} cannot be exported: its int32 arithmetic on {', '.join(named)} overflows "
            "in some calls. Give those axes and attributes a `max`, or cast to int64 or float32"
        )
    if reductions := op.signature.broadcast_reductions:
        inputs = " and ".join(reductions[0].inputs)
        raise Unsupported(
            f"{op.name} cannot be exported: where {inputs} is broadcast, `{reductions[0].function}` would "
            "reduce its copies. Name that input's axes in its type"
        )


def _target(soc: str) -> ExportTarget:
    if soc.strip().lower() == CUDA:
        return CUDA
    try:
        return chip(soc)
    except UnknownChip as error:
        common.fail(f"{error}; or {CUDA}")


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()
