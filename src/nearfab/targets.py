"""The engine that a model is to be loaded into: another model's, a build's or an exported one's."""

import json
import os
from pathlib import Path
from typing import Any

from nearfab import storage
from nearfab.errors import InputError
from nearfab.golden import Format
from nearfab.golden.protocol import Description
from nearfab.inputs import as_model


def read_report(path: Path) -> dict[str, Any]:
    """A `build.json` or the `.json` of an exported core, or the one in that folder."""
    if path.is_dir():
        cores = [each for each in sorted(path.glob("*.json")) if each.with_suffix(".v").exists()]
        if (path / "build.json").exists() or not cores:
            cores = [path / "build.json"]
        if cores[1:]:
            raise InputError(f"{path} holds several cores: name one, such as {cores[0]}")
        path = cores[0]
    storage.require_file(path)
    try:
        with storage.name_os_errors(path):
            report = json.loads(path.read_bytes())
        core = report.get("core", report)
        return {
            **report,
            "core": core,
            "engine": Description.from_bytes(bytes.fromhex(core["description"])),
        }
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise InputError(f"{path}: not a description that nearfab wrote: {error!r}") from error


def engine_of(like: Any) -> tuple[Format, dict[str, Any]]:
    """Its format, and the settings of its model, as far as they are known."""
    if isinstance(like, str | os.PathLike) and (
        Path(like).is_dir() or Path(like).suffix == ".json"
    ):
        report = read_report(Path(like))
        sizes, core = report["engine"].format, report["core"]
        settings = {"network": core["network"], "arch": core["arch"], "board": report.get("board")}
    else:
        model = as_model(like)
        sizes, settings = model.network.format, {**model.settings, "network": model.network.family}
    if settings.get("arch") == "wired":
        raise InputError("--like names a wired core, into which no other model can be loaded")
    return sizes, settings
