"""Which kind of table a file is, by its content."""

import zipfile
from collections.abc import Collection
from pathlib import Path

from nearfab import storage
from nearfab.array_sheets import ArraySheet
from nearfab.errors import InputError
from nearfab.sheets import Sheet, reading
from nearfab.text_sheets import TextSheet, WorkbookSheet

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")


def open_sheet(path: Path, expected: Collection[str] = ()) -> Sheet:
    """`expected` are names that help to tell a header from a row of samples."""
    storage.require_file(file := storage.holder(path))
    with reading(file), file.open("rb") as content:
        magic = content.read(4)
    members = []
    if is_zip := magic in (b"PK\3\4", b"PK\5\6"):
        with reading(file), zipfile.ZipFile(file) as archive:
            members = archive.namelist()
    if "xl/workbook.xml" in members:
        return WorkbookSheet(path, expected)
    storage.require_file(path)
    if path.suffix.lower() in _WORKBOOKS and (is_zip or magic == b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path}: this kind of workbook is not read; save it as .xlsx or CSV")
    if is_zip or path.suffix.lower() == ".npz":
        return ArraySheet(path)
    return TextSheet(path, expected, gzipped=magic.startswith(b"\x1f\x8b"))
