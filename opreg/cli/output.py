"""A project's output folder, as `gen` and `test` see it: which specs are behind it, and what must change."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from opreg.backend import Backend, backend_names
from opreg.cli import common
from opreg.cli.cores import on_one_core
from opreg.emit.generate import Mapper, Rendered, render
from opreg.emit.placement import Placement
from opreg.emit.spec_copies import Origin, copy_of, origins_in
from opreg.emit.writer import Changes, compare
from opreg.settings import GENERATED
from opreg.spec.catalogue import PROJECT_SPECS, SPEC_COPIES, Catalogue


class Output:
    def __init__(self, root: Path, backends: Sequence[Backend]) -> None:
        self.root = root
        self.is_the_project_s = root.resolve() == GENERATED.resolve()  # any other `--out` holds everything
        self.placement = Placement.of(root, backends) if self.is_the_project_s else Placement(root)
        self.catalogue = Catalogue()

    @cached_property
    def origins(self) -> dict[str, Origin]:
        return origins_in(self.root)

    def live_spec(self, name: str) -> Path | None:
        """The spec of an op that was generated here, unless it is gone."""
        origin = self.origins[name]
        if self.catalogue.own_specs_of(name):
            return self.catalogue.find(name)
        if (file := origin.file(self.root)) and file.is_file():
            return file
        return self.catalogue.built_in_by_name.get(name) if origin.is_borrowed else None

    def with_those_generated(self, selection: common.Selection) -> common.Selection:
        """`selection`, and every other op here whose spec still exists. That spec beats a built-in one."""
        built_in = set(self.catalogue.built_in)
        for name in self.origins:
            if name in selection.sources and selection.sources[name] not in built_in:
                continue
            if (spec := self.live_spec(name)) and spec != selection.sources.get(name):
                selection = selection.overlaid(common.load_all([spec], self.catalogue))
        return selection

    def render(
        self,
        selection: common.Selection,
        backends: Sequence[Backend],
        by_name: bool,
        mapper: Mapper = on_one_core,
    ) -> Rendered:
        own = {path.resolve() for path in self.catalogue.own}
        origins = {
            name: Origin() if spec.resolve() in own else self._origin(name, spec, by_name)
            for name, spec in selection.sources.items()
        }
        return render(selection.ops, backends, self.placement, origins, mapper)

    def changes(
        self, rendered: Rendered, selection: common.Selection, backends: Sequence[Backend], prunes: bool
    ) -> Changes:
        """With `prunes`, the files of every op outside `selection` are leftovers."""

        def is_owned(op: str | None) -> bool:
            return op is None or op in selection.sources or prunes

        folders = [backend.folder for backend in backends]
        if len(backends) == len(backend_names()):  # or another backend's tests may still read a copy
            folders.append(SPEC_COPIES)
        return compare(self.placement, rendered.files, folders, is_owned)

    def _origin(self, name: str, spec: Path, by_name: bool) -> Origin:
        earlier = self.origins.get(name)
        if earlier and spec.resolve() == copy_of(name, self.root).resolve():
            return earlier
        if spec != self.catalogue.built_in_by_name.get(name):
            return Origin.at(spec, self.root)
        # The whole catalogue, generated before there was a specs folder, is not the project's choice.
        is_chosen = earlier.is_borrowed or earlier.path is not None if earlier else by_name
        return Origin(is_borrowed=is_chosen or PROJECT_SPECS.is_dir())
