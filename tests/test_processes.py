"""Unusable standard streams give no traceback, and a stopped command leaves no process."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import nearfab
from nearfab import tools

NEARFAB = [sys.executable, "-m", "nearfab"]
TIMEOUT_SECONDS = 120

# The background child of a shell ignores SIGINT, and so outlives it.
TOOL = ["sh", "-c", 'sleep 600 & echo $! > "$0.part" && mv "$0.part" "$0.pid"; wait']

# `nearfab demo`, with a body that runs tools from the main thread, a thread and joblib's workers.
COMMAND = f"""
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from joblib import Parallel, delayed
import nearfab
from nearfab import cli, signals, tools

def run_tool(name):
    tools.run(name, [*{TOOL!r}, name], Path.cwd())

def run_two_tools():
    with suppress(BaseException):
        run_tool("thread")
    tools.run("late", ["sh", "-c", "sleep 1; touch late"], Path.cwd())

def demo(output, force):
    with ThreadPoolExecutor() as pool:
        pool.submit(run_two_tools)
        if output.name == "workers":
            signals.start_resource_trackers()
            Parallel(n_jobs=2)(delayed(run_tool)(name) for name in ("first", "second"))
        run_tool("main")

nearfab.demo = demo
cli.main()
"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_exited(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def reset_signals():
    """The test run may have inherited them ignored, from nohup or as a background job."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("signal_number", "send_signal", "mode", "tool_count"),
    [
        (signal.SIGINT, os.kill, "threads", 2),
        (signal.SIGINT, os.killpg, "threads", 2),
        (signal.SIGHUP, os.kill, "threads", 2),
        (signal.SIGTERM, os.kill, "workers", 3),
        (signal.SIGHUP, os.killpg, "workers", 3),
    ],
)
def test_a_signal_stops_every_tool(signal_number, send_signal, mode, tool_count, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", COMMAND, "demo", "-o", mode],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=reset_signals,
    ) as command:
        try:
            wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == tool_count)
            descendants = psutil.Process(command.pid).children(recursive=True)
            send_signal(command.pid, signal_number)
            _, messages = command.communicate(timeout=TIMEOUT_SECONDS)
            wait_until(lambda: all(map(has_exited, descendants)))
        except BaseException:
            os.killpg(command.pid, signal.SIGKILL)
            raise
    assert (command.returncode, messages) == (128 + signal_number, "")
    assert not (tmp_path / "late").exists()


def test_a_signal_during_a_finaliser_still_stops_the_command():
    script = """
import signal, time
from nearfab import signals

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

signals.install_stop_handlers()
Finalised()
time.sleep(60)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (run.returncode, run.stderr) == (128 + signal.SIGTERM, b"")


def test_a_timeout_kills_the_children_of_a_tool(tmp_path, monkeypatch):
    children = []
    wait = subprocess.Popen.wait

    def time_out_once_started(process, timeout=None):
        if timeout is not None:
            wait_until((tmp_path / "tool.pid").exists)
            children.append(psutil.Process(int((tmp_path / "tool.pid").read_text())))
        return wait(process, timeout)

    monkeypatch.setattr(subprocess.Popen, "wait", time_out_once_started)
    with pytest.raises(nearfab.ToolError, match="did not finish"):
        tools.run("tool", [*TOOL, "tool"], tmp_path, hours=1e-6)
    wait_until(lambda: has_exited(children[0]))


def run_redirected(redirection, *arguments):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *NEARFAB, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("command", ["--help", "predict"])
@pytest.mark.parametrize(
    ("redirection", "cause"),
    [(">&-", "Bad file descriptor"), ("> /dev/full", "No space left on device")],
)
def test_unwritable_standard_output_is_named(command, redirection, cause, wine_model, wine_file):
    run = run_redirected(redirection, command, wine_model, wine_file)
    assert (run.returncode, run.stderr) == (1, f"error: standard output: {cause}\n")


def test_a_pipe_with_no_reader_ends_a_command_silently(wine_model, wine_file):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*NEARFAB, "predict", wine_model, wine_file]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (run.returncode, run.stderr) == (1, "")


def test_closed_standard_error_changes_neither_result_nor_status(wine_model, tmp_path):
    run = run_redirected("2>&- <&-", "verilog", wine_model, "-o", tmp_path)
    assert (run.returncode, len(run.stdout.splitlines())) == (0, 4)
    refused = run_redirected("2>&-", "verilog", tmp_path / "missing", "-o", tmp_path)
    assert (refused.returncode, refused.stdout) == (2, "")


def test_an_operating_system_error_names_its_file(cli, wine_model, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NEARFAB_CACHE", str(tmp_path / "file" / "cache"))
    run = cli("verilog", wine_model, "-o", tmp_path)
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1] == f"error: {tmp_path}/file/cache: Not a directory"
