"""Planting a fault in the hardware's source, for as long as one test runs."""

import inspect
import sys
import textwrap
import types


def plant(monkeypatch, function, sound, faulty):
    """Make `function` run with the text `sound` replaced by `faulty`."""
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(sound) == 1, f"{sound!r} must occur once in {function.__qualname__}"
    module = compile(
        source.replace(sound, faulty), sys.modules[function.__module__].__file__, "exec"
    )
    codes = (each for each in module.co_consts if isinstance(each, types.CodeType))
    (code,) = (each for each in codes if each.co_name == function.__name__)  # not its annotations'
    monkeypatch.setattr(function, "__code__", code)
