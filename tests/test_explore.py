import json
import os
import shlex
from xml.etree import ElementTree

import joblib
import pytest

import nearfab
from nearfab import exploring, honn, table_classifier, threads
from nearfab.boards import BOARDS, design_for
from nearfab.boards.fit import cost_on

ENGINES = {"board": "icebreaker", "network": "nosdic", "arch": "engine"}


@pytest.fixture
def few_trials(monkeypatch):
    monkeypatch.setattr(table_classifier, "TRIED_BITS", (2, 6))


def test_an_interrupted_run_resumes(few_trials, wine_file, tmp_path, monkeypatch):
    tried, whole = [], exploring._try

    def stop_at_the_third(name, *arguments):
        tried.append(name)
        if len(tried) == 3:
            raise KeyboardInterrupt
        return whole(name, *arguments)

    monkeypatch.setattr(exploring, "_try", stop_at_the_third)
    with joblib.parallel_config(backend="sequential"):
        with pytest.raises(KeyboardInterrupt):
            nearfab.explore(wine_file, tmp_path, **ENGINES)
        found = nearfab.explore(wine_file, tmp_path, **ENGINES)
    assert len(tried) == len(set(tried)) + 1 == 5
    assert not any(one.beats(other) for one in found.points for other in found.front)
    beaten = [each for each in found.points if each not in found.front]
    assert beaten
    assert all(any(each.beats(other) for each in found.front) for other in beaten)
    assert ElementTree.parse(found.plot).getroot().tag.endswith("svg")


@pytest.mark.full
def test_each_command_gives_its_point(cli, wine_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = cli("explore", wine_file, "--board", "icebreaker", "--network", "nosdic")
    assert run.returncode == 0, run.stderr
    found = json.loads((tmp_path / "explore" / "front.json").read_text())
    assert {point["options"]["arch"] for point in found["points"]} == {"engine", "wired"}
    assert all(point["command"] in run.stdout for point in found["front"])
    point = next(each for each in found["points"] if "--rate" in each["command"])
    train, build = map(shlex.split, point["command"].split(" && "))
    assert cli(*train[1:]).returncode == 0
    rate = float(build[-1].removeprefix("--rate="))
    shape = design_for(nearfab.load("model.npz").model_, rate=rate).shape
    assert round(cost_on(shape, BOARDS["icebreaker"]).cells) == point["cells"]


@pytest.mark.full
def test_on_a_dask_cluster(few_trials, wine_file, tmp_path):
    from distributed import Client, LocalCluster

    sizes = {"n_workers": 2, "threads_per_worker": 1}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **sizes) as cluster,
        Client(cluster) as client,
    ):
        with threads.on_cluster(cluster.scheduler_address):
            spread = nearfab.explore(wine_file, tmp_path / "dask", **ENGINES)
        done = client.run(lambda dask_worker: (os.getpid(), dask_worker.state.executed_count))
    assert all(pid != os.getpid() and count for pid, count in done.values())
    with joblib.parallel_config(backend="sequential"):
        assert spread.points == nearfab.explore(wine_file, tmp_path / "here", **ENGINES).points


@pytest.mark.full
def test_on_images(shape_folders, tmp_path, monkeypatch):
    monkeypatch.setattr(honn, "TRIED_LEVELS", (8,))
    monkeypatch.setattr(honn, "TRIED_PIXELS", (16, 32))
    with joblib.parallel_config(backend="sequential"):
        found = nearfab.explore(shape_folders[1], tmp_path, board="icebreaker")
    assert found.front[0].accuracy == 1
    with pytest.raises(nearfab.InputError, match="none can be held out"):
        nearfab.explore(shape_folders[0], tmp_path, board="icebreaker")
