"""Writing the files that a command produces, without replacing those of the user."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from nearfab import digests, modelfile, output_kinds, storage
from nearfab.errors import InputError
from nearfab.golden import Model
from nearfab.output_kinds import OutputKind


@dataclass(frozen=True)
class OutputFiles:
    """The files that a command writes into `directory`, with the kind of each by file name.

    A non-empty regular file is replaced only if nearfab wrote it as that kind, if it equals the new
    content, or with `force`. A file that is read as one of `inputs` is never replaced; inputs that
    are not paths, such as arrays, are ignored.
    """

    directory: Path
    kinds: Mapping[str, OutputKind]
    force: bool = False
    inputs: Sequence[object] = ()

    @classmethod
    def for_file(
        cls,
        path: storage.PathLike,
        kind: OutputKind,
        *,
        force: bool = False,
        inputs: Sequence[object] = (),
    ) -> Self:
        path = Path(path)
        return cls(path.parent, {path.name: kind}, force, inputs)

    def require_replaceable(self, contents: Mapping[str, bytes] | None = None) -> None:
        """Raise InputError unless all can be written. Call this before any slow step.

        `contents` has the new content of those files for which it is already known.
        """
        refusals = []
        for name, kind in self.kinds.items():
            path = self.directory / name
            storage.require_writable(path, folder=False)
            if not path.is_file():
                continue
            if any(_is_read_as(path, source) for source in self.inputs):
                raise InputError(f"{path}: the output would overwrite an input")
            if self.force or path.stat().st_size == 0 or kind.matches(path):
                continue
            if contents is None or name not in contents or not _has_content(path, contents[name]):
                refusals.append(f"{path}: exists and is not {kind.description} that nearfab wrote")
        if refusals:
            remedy = "choose another output, or overwrite with --force"
            raise InputError("; ".join([*refusals, remedy]))

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Write `contents` by file name, checking again, as a file may have appeared meanwhile."""
        self.require_replaceable(contents)
        storage.write_files(self.directory, contents)


def _has_content(path: Path, content: bytes) -> bool:
    with storage.name_os_errors(path):
        return path.stat().st_size == len(content) and path.read_bytes() == content


def _is_read_as(path: Path, source: object) -> bool:
    """Whether the regular file `path` is the input `source`, or a data file in that directory."""
    if not isinstance(source, str | os.PathLike):
        return False
    source_path = storage.holder(Path(source))
    if source_path.is_dir():
        return digests.contains_data_file(source_path, path)
    return source_path.exists() and path.samefile(source_path)


def require_model_replaceable(
    path: storage.PathLike, *, force: bool = False, inputs: Sequence[object] = ()
) -> None:
    """Raise InputError if a model cannot be saved to `path`. See `OutputFiles`."""
    OutputFiles.for_file(path, output_kinds.MODEL, force=force, inputs=inputs).require_replaceable()


def write_model(model: Model, path: storage.PathLike, *, force: bool = False) -> None:
    """Save `model` to exactly `path`. A file that is not a model is replaced only with `force`."""
    path = Path(path)
    content = modelfile.serialise_model(model, path.resolve().parent)
    OutputFiles.for_file(path, output_kinds.MODEL, force=force).write({path.name: content})
