"""The cache of slow results, whose entries are verified on every use."""

import json
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from nearfab import digests
from nearfab.storage import name_os_errors, write_files

_COMPLETION_MARKER = "finished"


def write_record(path: Path, value: Any) -> None:
    """Write `value` as JSON with a checksum, for `read_record`."""
    value = json.loads(json.dumps(value, default=lambda scalar: scalar.item()))
    text = json.dumps({"sha256": digests.hash_json(value), "value": value}, indent=2)
    write_files(path.parent, {path.name: f"{text}\n".encode()})


def read_record(path: Path) -> Any:
    """Return the value that `write_record` wrote, or None if the file is missing or damaged."""
    try:
        record = json.loads(path.read_bytes())
        return record["value"] if record["sha256"] == digests.hash_json(record["value"]) else None
    except OSError, ValueError, LookupError, TypeError:
        return None


def cache_root() -> Path:
    """Return the cache directory: `NEARFAB_CACHE`, else the user's cache directory."""
    root = Path(os.environ.get("NEARFAB_CACHE") or platformdirs.user_cache_dir("nearfab"))
    root.mkdir(parents=True, exist_ok=True)
    return root.resolve()


def _hash_cache_entry(entry_directory: Path) -> dict[str, str]:
    file_digests = digests.hash_files(entry_directory)
    file_digests.pop(_COMPLETION_MARKER, None)
    return file_digests


def _is_intact(entry_directory: Path) -> bool:
    """Whether a cache entry has exactly the files and contents that its completion marker lists."""
    expected_digests = read_record(entry_directory / _COMPLETION_MARKER)
    if expected_digests is None:
        return False
    try:
        return bool(expected_digests == _hash_cache_entry(entry_directory))
    except OSError:
        return False


def cached(
    kind: str, key: Iterable[str], make: Callable[[Path], None], *, depends_on_source: bool = True
) -> Path:
    """Return the directory that `make` fills, which is made again only if it is damaged.

    There is one for each `key` and, with `depends_on_source`, for each state of nearfab's source.
    A failed attempt keeps its directory, for the sake of its logs, but never counts as a result.
    """
    source_digest = digests.hash_package_source() if depends_on_source else None
    entry_directory = cache_root() / kind / digests.hash_json([source_digest, *key])[:24]
    entry_directory.parent.mkdir(exist_ok=True)
    with name_os_errors(entry_directory), FileLock(entry_directory.with_suffix(".lock")):
        if not _is_intact(entry_directory):
            if entry_directory.is_dir() and not entry_directory.is_symlink():
                shutil.rmtree(entry_directory)
            entry_directory.unlink(missing_ok=True)
            entry_directory.mkdir()
            make(entry_directory)
            write_record(entry_directory / _COMPLETION_MARKER, _hash_cache_entry(entry_directory))
    return entry_directory
