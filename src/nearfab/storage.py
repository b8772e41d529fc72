"""Checking paths, and writing files so that a failure loses nothing."""

import os
import secrets
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from nearfab.errors import InputError, NearfabError

PathLike = str | os.PathLike[str]


@contextmanager
def name_os_errors(path: Path) -> Iterator[None]:
    """Give `path` as the file name of an OSError that has none, such as that of a failed write."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = str(path)
        raise


def require_file(path: Path) -> None:
    """Refuse an input path that cannot be read."""
    if not path.is_file():
        cause = "no such file" if not path.exists() else "this is not a file"
        raise InputError(f"{path}: {cause}")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: no permission to read it")


def holder(path: Path) -> Path:
    """The file that `path` is in, where it names a part of one, as `book.xlsx/Sheet2` does."""
    return path.parent if path.parent.is_file() else path


def _stat_if_exists(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None


def _is_written_in_place(path: Path) -> bool:
    """Whether a rename cannot replace `path`: a device, a FIFO, or a descriptor's deleted file."""
    return path.exists() and not path.resolve().is_file()


def require_writable(path: Path, *, folder: bool) -> None:
    """Refuse an output path that cannot work, before any slow step runs."""
    try:
        status = _stat_if_exists(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write there: {error.strerror}") from error
    if status is not None and stat.S_ISDIR(status.st_mode) != folder:
        raise InputError(f"{path}: the output must be a {'folder' if folder else 'file'}")
    if not folder and _is_written_in_place(path):
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: no permission to write to it")
        return
    directory = path.resolve() if folder else path.resolve().parent
    ancestor = next(parent for parent in (directory, *directory.parents) if parent.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise InputError(f"{path}: cannot write there, {ancestor} is not a writable folder")


@contextmanager
def _attribute_errors_to(output_path: Path) -> Iterator[None]:
    """Name `output_path` in an OSError, in place of a temporary file or of no file."""
    try:
        yield
    except BrokenPipeError as error:
        # Typer takes any BrokenPipeError for a closed standard output, and exits silently.
        raise NearfabError(f"{output_path}: {error.strerror}") from error
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(output_path)) from error


def _copy_permissions(status: os.stat_result, descriptor: int) -> None:
    """Apply the group, owner and mode in `status`, as far as the user and the file system allow."""
    with suppress(OSError):
        os.fchown(descriptor, -1, status.st_gid)
        os.fchown(descriptor, status.st_uid, -1)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _write_temporary_file(temporary_path: Path, content: bytes, target_path: Path) -> None:
    target_path.parent.mkdir(parents=True, exist_ok=True)
    with temporary_path.open("xb") as file:
        if (status := _stat_if_exists(target_path)) is not None:
            _copy_permissions(status, file.fileno())
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_files(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write `contents` by file name. No regular file is replaced until all are on the disk.

    A symbolic link is followed, a device or FIFO is written in place, and a replaced file keeps its
    permissions. Whether a file may be replaced is for `outputs` to decide.
    """
    files = {directory / name: content for name, content in contents.items()}
    for path in files:
        require_writable(path, folder=False)
    in_place_paths = [path for path in files if _is_written_in_place(path)]
    temporary_paths = {
        path: path.resolve().with_name(f".nearfab-{secrets.token_hex(8)}")
        for path in files
        if path not in in_place_paths
    }
    try:
        for path, temporary_path in temporary_paths.items():
            with _attribute_errors_to(path):
                _write_temporary_file(temporary_path, files[path], path.resolve())
        for path in in_place_paths:
            with _attribute_errors_to(path):
                path.write_bytes(files[path])
        for path, temporary_path in temporary_paths.items():
            with _attribute_errors_to(path):
                temporary_path.replace(path.resolve())
    finally:
        for temporary_path in temporary_paths.values():
            with suppress(OSError):
                temporary_path.unlink()


def unpacked_bytes(path: PathLike) -> int:
    """Of a zip archive, from its directory alone."""
    with zipfile.ZipFile(path) as archive:
        return sum(entry.file_size for entry in archive.infolist())
