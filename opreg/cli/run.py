import json
from pathlib import Path
from typing import Annotated, Any

import typer

from opreg.cli import common
from opreg.dtypes import dtype_spelt
from opreg.errors import suggest


def run(
    op: common.OpArgument,
    source: Annotated[
        Path,
        typer.Argument(
            metavar="IN", exists=True, dir_okay=False, help="Inputs by name: .safetensors or .npz."
        ),
    ],
    target: Annotated[Path, typer.Argument(metavar="OUT", dir_okay=False, help="Where the outputs go.")],
    backend: Annotated[str, typer.Option("--backend")] = "numpy",
    attr: Annotated[
        list[str] | None,
        typer.Option("--attr", metavar="NAME=VALUE", help="Such as eps=1e-5. May be repeated."),
    ] = None,
    specs: common.SpecsOption = None,
) -> None:
    """Run an op's generated code on your own tensors."""
    from opreg.runtime.tensor_files import check_suffix, read_tensors, write_tensors

    loaded = common.select_one(op, specs)
    common.select_backends([backend])
    if not target.parent.is_dir():
        common.fail(f"there is no folder {target.parent}")
    if target.exists() and target.samefile(source):
        common.fail(f"{target} holds the inputs; choose another file for the outputs")
    attributes = [attribute.name for attribute in loaded.signature.attrs]
    known = loaded.signature.parameters

    def value(name: str, text: str) -> Any:
        return text.strip('"') if name in loaded.variants[0].words else parse_value(text)

    try:
        check_suffix(target)
        arrays, metadata = read_tensors(source)
        arguments: dict[str, Any] = {
            name: value(name, metadata[name]) for name in attributes if name in metadata
        }
        arguments |= {name: x.tolist() if name in attributes else x for name, x in arrays.items()}
        arguments |= {
            name: value(name, text) for name, _, text in (pair.partition("=") for pair in attr or ())
        }
        for name in arguments:
            if name not in known:
                raise ValueError(f"{loaded.name} has no input or attribute `{name}`{suggest(name, known)}")
        results = loaded.run(backend=backend, **arguments)
    except (IndexError, TypeError, ValueError) as error:
        common.fail(error)
    outputs = dict(
        zip(loaded.spec.outputs, results if isinstance(results, tuple) else [results], strict=True)
    )
    write_tensors(target, outputs)
    print(f"{target}: {', '.join(f'{name} {x.dtype}{list(x.shape)}' for name, x in outputs.items())}")


def parse_value(text: str) -> Any:
    """A dtype, or a value as JSON or Python writes it."""
    spelt = text.strip('"').lower().replace("none", "null").replace("inf", "Infinity").replace("nan", "NaN")
    try:
        return dtype_spelt(spelt) or json.loads(spelt.translate(str.maketrans("()", "[]")))
    except ValueError:
        raise ValueError(
            f"`{text}` is not a value; write NAME=VALUE with a number, list, dtype, true or null"
        ) from None
