"""SHA-256 digests of data files, of data directories and of nearfab's own source."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from nearfab.storage import holder, name_os_errors

# A model file can name any directory as its source, so the work on one is bounded.
_MAX_DIRECTORY_ENTRIES = 200_000
_MAX_HASHED_BYTES = 2 << 30
_IGNORED_PREFIXES = (".", "__MACOSX", "__pycache__")
_OUTPUT_SUFFIXES = {".bin", ".bit", ".fs", ".fst", ".h", ".html", ".json", ".svg", ".v", ".vcd"}
_PACKAGE_DIRECTORY = Path(__file__).parent


def is_model_archive(path: Path) -> bool:
    """Whether `path` is a zip archive with the entries of a model file, unlike an .npz table."""
    try:
        with zipfile.ZipFile(path) as archive:
            entry_prefixes = {name.partition(".")[0] for name in archive.namelist()}
    except zipfile.BadZipFile, OSError, ValueError, NotImplementedError:
        return False
    return {"metadata", "network", "reference"} <= entry_prefixes


def _may_hold_samples(path: Path) -> bool:
    """Whether a regular file in a data directory can be data, unlike a model or a report."""
    if path.suffix.lower() in _OUTPUT_SUFFIXES:
        return False
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith(b"PK"):
        return not is_model_archive(path)
    return not head.startswith(b"<!doctype html>")


def _walk_directory(directory: Path) -> Iterator[Path]:
    """Yield the visible entries below `directory` in a fixed order, following symbolic links."""
    pending = [(directory, frozenset[Path]())]
    while pending:
        current, ancestors = pending.pop()
        resolved = current.resolve()
        if resolved in ancestors:
            continue
        try:
            paths = sorted(current.iterdir())
        except OSError:
            continue
        for path in paths:
            if path.name.startswith(_IGNORED_PREFIXES):
                continue
            yield path
            if path.is_dir():
                pending.append((path, ancestors | {resolved}))


def _list_files(directory: Path) -> Iterator[Path]:
    """Yield the regular files among the first `_MAX_DIRECTORY_ENTRIES` below `directory`."""
    return filter(Path.is_file, islice(_walk_directory(directory), _MAX_DIRECTORY_ENTRIES))


def contains_data_file(directory: Path, path: Path) -> bool:
    """Whether the regular file `path` is one of the data files below `directory`."""
    return _may_hold_samples(path) and any(map(path.samefile, _list_files(directory)))


def _hash_file(path: Path) -> str:
    with name_os_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _hash_data_directory(directory: Path) -> str:
    """Past `_MAX_HASHED_BYTES`, a file's size and modification time stand for its content."""
    file_digests = {}
    remaining_bytes = _MAX_HASHED_BYTES
    for path in _list_files(directory):
        name = path.relative_to(directory).as_posix()
        try:
            status = path.stat()
            if status.st_size == 0:  # as in /proc, where a read can block
                file_digests[name] = "empty"
            elif not _may_hold_samples(path):
                continue
            elif status.st_size > remaining_bytes:
                file_digests[name] = f"{status.st_size} {status.st_mtime_ns}"
            else:
                remaining_bytes -= status.st_size
                file_digests[name] = _hash_file(path)
        except OSError:
            file_digests[name] = "unreadable"
    return hash_json(file_digests)


def hash_data(path: Path) -> str:
    """SHA-256 of a file's content, or of the names and contents of a directory's data files."""
    return _hash_data_directory(path) if path.is_dir() else _hash_file(holder(path))


def hash_directory_listing(directory: Path) -> str:
    """SHA-256 of the files' names and sizes, which a model of nearfab 0.1 has as its digest."""
    entries = islice(directory.rglob("[!.]*"), _MAX_DIRECTORY_ENTRIES)
    paths = sorted(filter(Path.is_file, entries))
    listing = [(str(path.relative_to(directory)), path.stat().st_size) for path in paths]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def hash_files(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each visible file below `directory`, by relative path."""
    paths = _list_files(directory)
    return {path.relative_to(directory).as_posix(): _hash_file(path) for path in paths}


@cache
def hash_package_source() -> str:
    """SHA-256 of all of nearfab's source files, which is the same in a checkout and a wheel."""
    return hash_json(hash_files(_PACKAGE_DIRECTORY))
