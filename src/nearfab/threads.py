"""Running jobs on all cores, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from joblib import Parallel, delayed, parallel_config

from nearfab import progress
from nearfab.errors import InputError, ToolError

_CONNECTING_SECONDS = 10


def in_threads[Result](
    what: str | None, job: Callable[..., Result], jobs: Sequence[Iterable[Any]]
) -> list[Result]:
    """Shown as one step, unless `what` is None."""
    results = []
    with progress.step(what, len(jobs)) if what else nullcontext(int) as advance:
        threads = Parallel(n_jobs=-1, require="sharedmem", return_as="generator")
        for result in threads(delayed(job)(*arguments) for arguments in jobs):
            results.append(result)
            advance(1)
    return results


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Inside, joblib's jobs go to the Dask scheduler at that address, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ToolError("Dask is not installed: run `pip install distributed`") from error
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"there is no Dask scheduler at {address}: {error}") from error
    with client, parallel_config(backend="dask"):
        yield
