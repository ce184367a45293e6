import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from opreg.backend import backend_names, get_backend
from opreg.cli import common
from opreg.cli.run import parse_value
from opreg.errors import suggest
from opreg.op import Op
from opreg.verify.claims import Claims, Layout, Values, parse_axes, parse_shape, variants_named

if TYPE_CHECKING:
    from opreg.verify.session import Session

Names = list[str] | None
NARROWING = "What the kernel claims (each may be repeated)"


def _claim(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=NARROWING, show_default=False)


def verify(
    op: common.OpArgument,
    kernel: Annotated[
        str,
        typer.Option(
            "--kernel", metavar="FILE.py:FUNCTION", help="Tensors in and out, attributes by keyword."
        ),
    ],
    standard: Annotated[
        Literal["intervals", "cann"] | None,
        typer.Option(show_default="intervals; cann for a spec without semantics", help="The precision rule."),
    ] = None,
    backward: Annotated[
        bool, typer.Option("--backward", help="Judge its gradients too, by those derived from the spec.")
    ] = False,
    device: Annotated[
        Literal["npu", "cuda", "cpu"] | None, typer.Option(show_default="the first that there is")
    ] = None,
    dtype: Annotated[Names, _claim("--dtype", "DTYPE", "Such as bfloat16, or float16-int8.")] = None,
    layout: Annotated[list[Layout] | None, _claim("--layout", None, "How the inputs lie in memory.")] = None,
    axis: Annotated[
        Names, _claim("--axis", "NAME=EXTENTS", "D=64,128 or last=1..8192 or all=16..:16 (in steps of 16).")
    ] = None,
    shape: Annotated[Names, _claim("--shape", "8x4096", "Exactly these extents of the op's axes.")] = None,
    rank: Annotated[int | None, _claim("--rank", "N", "The number of axes.")] = None,
    attr: Annotated[Names, _claim("--attr", "NAME=VALUE", "Hold an attribute fixed, as in dim=-1.")] = None,
    values: Annotated[
        Values, _claim("--values", None, "finite: no NaN or infinity. moderate: 0, or 2**-14 to 2**12.")
    ] = Values.ALL,
    numbers: Annotated[bool, _claim("--numbers", None, "An input may be a Python number.")] = False,
    in_place: Annotated[bool, _claim("--in-place", None, "`out` may be an input.")] = False,
    case: Annotated[str | None, typer.Option(metavar="NAME", help="Run this case alone.")] = None,
    timeout: Annotated[float, typer.Option(min=0.01, help="Seconds after which a case has hung.")] = 60,
    shrink: Annotated[bool, typer.Option(help="Look for the smallest failing shape.")] = True,
    plot: Annotated[bool, typer.Option("--plot", help="Draw each failure's error map as a PNG.")] = False,
    out: Annotated[Path, typer.Option(file_okay=False, help="Where failures are saved.")] = Path("failures"),
    specs: common.SpecsOption = None,
) -> None:
    """Judge any kernel against a spec, and show where it is wrong."""
    from opreg.verify import cases
    from opreg.verify.isolation import IsolatedKernel, KernelFault, Setup
    from opreg.verify.session import Session
    from opreg.verify.verdict import OracleError, Standard

    loaded = common.select_one(op, specs)
    rule = Standard(standard or ("intervals" if loaded.spec.semantics else "cann"))
    _check_kernel(kernel)
    if rule == Standard.INTERVALS and loaded.spec.semantics is None:
        common.fail(f"{loaded.name} has no `semantics` to derive intervals from; use --standard cann")
    if backward and loaded.spec.backward is None:
        common.fail(
            f"{loaded.name} has no gradient to judge by; list its inputs under `backward:` in the spec"
        )
    if backward and in_place:
        common.fail("autograd does not follow `out`, so --backward and --in-place exclude each other")
    for package in ["torch", "matplotlib"] if plot else ["torch"]:
        if not find_spec(package):
            common.fail(f"this needs {package}: pip install {package}")

    with ExitStack() as stack:
        try:
            variants = variants_named(loaded, dtype or ())
            if backward and loaded.backward:
                variants = [variant for variant in variants if variant in loaded.backward.variants]
            claims = Claims(
                loaded,
                variants,
                layouts=layout or tuple(Layout),
                shapes=[parse_shape(text) for text in shape or ()],
                rank=rank,
                extents=parse_axes(loaded, axis or ()),
                attrs=parse_attributes(loaded, attr or ()),
                values=values,
                numbers=numbers,
                in_place=in_place,
                backward=backward,
            )
            setup = Setup(kernel, loaded.signature, device, cpu_routes)
            isolated = stack.enter_context(IsolatedKernel(setup, timeout))
            claims, remarks = claims.narrowed_by(isolated.parameters)
            trials = cases.trials(claims) if case is None else [cases.named(case, claims)]
        except (TypeError, ValueError, KernelFault) as error:
            common.fail(f"cannot verify {kernel}: {error}")
        if not trials:
            common.fail(f"no call of {loaded.name} fits all these options")

        print(
            f"{loaded.name}: {len(trials)} cases for {kernel}, {isolated.place}, by {rule}",
            *remarks,
            sep="\n",
        )
        session = Session(claims, isolated, rule)
        try:
            for failure in session.run(common.progress(trials, "Verifying")):
                print(f"FAILED {failure.trial.name}: {failure.summary}", flush=True)
        except OracleError as error:
            common.fail(f"the oracle of {loaded.name} failed: {error}")

        options: dict[str, Sequence[object]] = {"--kernel": [kernel], "--specs": [specs]}
        options |= {"--standard": [standard], "--device": [device]}
        options |= {"--attr": attr or [], "--values": [] if values == Values.ALL else [values]}
        options |= {"--timeout": [] if timeout == 60 else [timeout]}
        words = [str(word) for flag, given in options.items() for v in given if v for word in (flag, v)]
        command = shlex.join(["opreg", "verify", op, *words, *(["--backward"] if backward else [])])
        for text in session.explanations(command, out, shrink and case is None, plot):
            print(f"\n{text}", flush=True)
    _conclude(session, isolated.place, is_one_case=bool(case))


def _check_kernel(kernel: str) -> None:
    source, _, function = kernel.rpartition(":")
    if not source or not function:
        common.fail(f"--kernel is `{kernel}`, but must be FILE.py:FUNCTION")
    if source.endswith(".py") and not Path(source).is_file():
        common.fail(f"there is no file {source}")


def _conclude(session: "Session", place: str, is_one_case: bool) -> None:
    """Print the totals, and fail unless they prove something."""
    ran, failed = session.ran.total(), session.failed.total()
    print("", *(session.table() if ran else []), *session.hints(), sep="\n")
    for reason, count in session.not_run.items():
        print(f"not run, {count}: {reason}")
    print(f"{ran - failed} passed and {failed} failed {place}; {session.not_run.total()} not run")
    if failed:
        raise typer.Exit(common.CHECK_FAILED)
    if not session.saw_values and not (is_one_case and ran):
        common.fail("no case with elements was judged, so this run proves nothing")


def parse_attributes(op: Op, pairs: Sequence[str]) -> dict[str, Any]:
    known = [attribute.name for attribute in op.signature.attrs]
    attrs = {name: parse_value(text) for name, _, text in (pair.partition("=") for pair in pairs)}
    for name in attrs:
        if name not in known:
            raise ValueError(f"{op.name} has no attribute `{name}`{suggest(name, known)}")
    return {name: tuple(value) if isinstance(value, list) else value for name, value in attrs.items()}


@contextmanager
def cpu_routes(load: Callable[[], Callable[..., Any]]) -> Iterator[tuple[Callable[..., Any], str]]:
    """Runs in the worker: Triton kernels go to the interpreter, and PyPTO programs to PyPTO's verifier."""
    os.environ["TRITON_INTERPRET"] = "1"
    function = load()
    routes = []
    with ExitStack() as stack:
        for name in backend_names():
            if route := stack.enter_context(get_backend(name).cpu_route()):
                routes.append(route)
        yield function, f"in a simulator ({' and '.join(routes)})" if routes else "on the CPU"
