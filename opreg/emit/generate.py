"""Render ops for backends into finished text. Nothing here touches the output folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from opreg.backend import Backend
from opreg.emit.formatting import formatted
from opreg.emit.stamp import stamped
from opreg.errors import Problem, SpecError
from opreg.op import Op
from opreg.spec.canonical import canonical_yaml

SPEC_COPIES = "_specs"  # generated tests read these, so they test what was generated
BORROWED = ".borrowed"
_BORROWED_NOTE = (
    "# This op comes from the built-in catalogue. `opreg gen --all` keeps it until this file is deleted.\n"
)


@dataclass(frozen=True)
class File:
    path: str  # within the output folder
    op: str | None
    text: str


@dataclass(frozen=True)
class Refusal:
    op: str
    backend: str
    dtypes: tuple[str, ...]
    reason: str

    def __str__(self) -> str:
        return f"{self.op}: {self.backend} refuses {', '.join(self.dtypes)}: {self.reason}"


@dataclass(frozen=True)
class Rendered:
    files: tuple[File, ...]
    refusals: tuple[Refusal, ...]


def render(ops: Iterable[Op], backends: Sequence[Backend], borrowed: Sequence[str] = ()) -> Rendered:
    drafts = [
        File(f"{b.folder}/{path}", None, text) for b in backends for path, text in b.shared_files().items()
    ]
    drafts += [File(f"{SPEC_COPIES}/{name}{BORROWED}", name, _BORROWED_NOTE) for name in borrowed]
    refusals = []
    for op in (op for op in ops if op.spec.semantics is not None):
        drafts.append(File(f"{SPEC_COPIES}/{op.name}.yaml", op.name, canonical_yaml(op.spec)))
        for backend in backends:
            reasons = {variant: backend.refusal(op, variant) for variant in op.variants}
            for reason in dict.fromkeys(filter(None, reasons.values())):
                dtypes = tuple(variant.label for variant in reasons if reasons[variant] == reason)
                refusals.append(Refusal(op.name, backend.name, dtypes, reason))
            if variants := [variant for variant, reason in reasons.items() if reason is None]:
                files = backend.op_files(op, variants)
                drafts += [File(f"{backend.folder}/{path}", op.name, text) for path, text in files.items()]
    _check_paths(drafts)
    texts = formatted({draft.path: draft.text for draft in drafts})
    finished = tuple(File(d.path, d.op, stamped(d.path, d.op, texts[d.path])) for d in drafts)
    return Rendered(finished, tuple(refusals))


def _check_paths(files: Sequence[File]) -> None:
    seen: dict[str, File] = {}
    for file in files:
        path = PurePosixPath(file.path)
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"a backend wants to write {file.path}, outside the output folder")
        # Some file systems ignore case.
        if (other := seen.setdefault(file.path.lower(), file)) is not file:
            owner = f"op `{other.op}`" if other.op else "the backend itself"
            raise SpecError([Problem(file.op or "", f"{file.path} also belongs to {owner}; rename the op")])
