"""Writing through links and into devices, the cache's integrity, and digests."""

import errno
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import joblib
import networks
import pytest

import nearfab
from nearfab import InputError, baselines, bitstream, caching, digests, storage, table_classifier
from nearfab.boards import BOARDS, design_for


@pytest.mark.parametrize("is_dangling", [False, True])
def test_a_symbolic_link_is_written_through(tmp_path, is_dangling):
    target = tmp_path / "elsewhere" / "target"
    if not is_dangling:
        storage.write_files(target.parent, {target.name: b"old"})
    (tmp_path / "link").symlink_to("elsewhere/target")
    storage.write_files(tmp_path, {"link": b"new"})
    assert (tmp_path / "link").is_symlink()
    assert target.read_bytes() == b"new"


def test_a_symbolic_link_loop_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="loop: cannot write there"):
        storage.write_files(tmp_path, {"loop": b"new"})


def test_a_model_saved_through_a_link_finds_its_training_file(wine_model, wine_file, tmp_path):
    (tmp_path / "link").symlink_to("a/b/model")
    nearfab.load(wine_model).save(tmp_path / "link")
    for path in (tmp_path / "link", tmp_path / "a/b/model"):
        assert baselines.training_file(nearfab.load(path).model_).samefile(wine_file)


def test_a_fifo_is_written_in_place_even_in_a_read_only_directory(tmp_path, monkeypatch):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    monkeypatch.setattr(os, "access", lambda path, mode: not Path(path).is_dir())
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    storage.write_files(tmp_path, {"fifo": b"content"})
    assert os.read(reader, 100) == b"content"
    os.close(reader)
    assert fifo.is_fifo()


def test_a_fifo_whose_reader_exits_is_named(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: fifo.open("rb").close())
        with pytest.raises(nearfab.NearfabError, match="fifo: Broken pipe"):
            storage.write_files(tmp_path, {"fifo": bytes(1 << 22)})


def test_a_replaced_file_keeps_its_mode_and_owner(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    before = path.stat()
    storage.write_files(tmp_path, {"file": b"new"})
    after = path.stat()
    assert stat.S_IMODE(after.st_mode) == 0o640
    assert (after.st_uid, after.st_gid) == (before.st_uid, before.st_gid)


def raise_disk_full(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_names_the_output_and_leaves_no_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space") as raised:
        storage.write_files(tmp_path, {"model.npz": b"new"})
    assert raised.value.filename == str(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_the_tests_have_a_cache_of_their_own():
    assert caching.cache_root().name.startswith("nearfab-test-cache-")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARFAB_CACHE", str(tmp_path / "cache"))


def write_entry(directory):
    (directory / "result").write_bytes(b"valid")


def replace_with_file(directory):
    shutil.rmtree(directory)
    directory.touch()


CORRUPTIONS = {
    "emptied": lambda entry: (entry / "result").write_bytes(b""),
    "same size": lambda entry: (entry / "result").write_bytes(b"vAlid"),
    "deleted": lambda entry: (entry / "result").unlink(),
    "empty marker": lambda entry: (entry / "finished").write_bytes(b""),
    "marker with no digests": lambda entry: (entry / "finished").write_bytes(b"{}"),
    "no directory": replace_with_file,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_damaged_cache_entry_is_rebuilt(empty_cache, corruption):
    CORRUPTIONS[corruption](caching.cached("kind", ["key"], write_entry))
    entry = caching.cached("kind", ["key"], write_entry)
    assert (entry / "result").read_bytes() == b"valid"
    assert caching.cached("kind", ["key"], raise_disk_full) == entry


def test_a_full_disk_names_the_cache_entry(empty_cache):
    with pytest.raises(OSError, match=r"No space.*cache/kind/"):
        caching.cached("kind", ["key"], raise_disk_full)


def test_cache_keys_cover_the_source_except_for_tool_setup(empty_cache, monkeypatch):
    entry = caching.cached("kind", ["key"], write_entry)
    setup_entry = caching.cached("tools", ["key"], write_entry, depends_on_source=False)
    monkeypatch.setattr(digests, "hash_package_source", lambda: "edited")
    assert caching.cached("kind", ["key"], write_entry) != entry
    assert caching.cached("tools", ["key"], write_entry, depends_on_source=False) == setup_entry


@pytest.mark.parametrize("edited_file", ["tools.py", "boards/clocking.py", "sim/clock.h"])
def test_the_source_digest_covers_linked_packages(edited_file, tmp_path, monkeypatch):
    compute_digest = digests.hash_package_source.__wrapped__
    original_digest = compute_digest()
    installed = tmp_path / "nearfab"
    ignore_bytecode = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(nearfab.__file__).parent, installed, ignore=ignore_bytecode)
    monkeypatch.setattr(digests, "_PACKAGE_DIRECTORY", installed)
    assert compute_digest() == original_digest
    (installed / edited_file).write_text("edited")
    assert compute_digest() != original_digest


def test_a_damaged_build_record_is_ignored(mock_build, tmp_path):
    model = networks.model(networks.nosdic(3, 2, 4))
    design = design_for(model, board="icebreaker")
    mock_build(BOARDS["icebreaker"], luts=4321)
    nearfab.build(model, tmp_path / "built", board="icebreaker")
    assert bitstream.last_build(design, "icebreaker").luts == 4321
    record_path = bitstream._get_record_path(design, "icebreaker")
    record_path.write_text(record_path.read_text().replace("4321", "4322"))
    assert bitstream.last_build(design, "icebreaker") is None


def test_a_damaged_or_outdated_trial_is_run_again(wine_file, tmp_path, monkeypatch):
    monkeypatch.setattr(table_classifier, "TRIED_BITS", (2,))
    options = {"board": "icebreaker", "network": "nosdic", "arch": "engine"}
    with joblib.parallel_config(backend="sequential"):
        expected = nearfab.explore(wine_file, tmp_path, **options)
        trial_paths = list((tmp_path / "trials").iterdir())
        trial_paths[0].write_bytes(b"")
        assert nearfab.explore(wine_file, tmp_path, **options) == expected
        monkeypatch.setattr(digests, "hash_package_source", lambda: "edited")
        nearfab.explore(wine_file, tmp_path, **options)
    assert len(list((tmp_path / "trials").iterdir())) == 2 * len(trial_paths)


def test_a_directory_digest_covers_contents_behind_links(tmp_path):
    storage.write_files(tmp_path / "elsewhere", {"1.png": b"first"})
    data_directory = tmp_path / "data"
    data_directory.mkdir()
    (data_directory / "class").symlink_to(tmp_path / "elsewhere")
    (data_directory / "loop").symlink_to(data_directory)
    os.mkfifo(data_directory / "fifo")
    original_digest = digests.hash_data(data_directory)
    (tmp_path / "elsewhere" / "1.png").write_bytes(b"other")
    assert digests.hash_data(data_directory) != original_digest


def test_outputs_do_not_change_a_directory_digest(wine_model, tmp_path):
    storage.write_files(tmp_path / "class", {"1.png": b"image"})
    original_digest = digests.hash_data(tmp_path)
    nearfab.load(wine_model).save(tmp_path / "class" / "model")
    storage.write_files(tmp_path / "out", {"report": b"<!doctype html>", "front.json": b"{}"})
    assert digests.hash_data(tmp_path) == original_digest


def test_a_directory_digest_hashes_a_bounded_amount(tmp_path, monkeypatch):
    storage.write_files(tmp_path, {"1.png": b"image"})
    monkeypatch.setattr(digests, "_MAX_HASHED_BYTES", 4)
    monkeypatch.setattr(digests, "_hash_file", pytest.fail)
    original_digest = digests.hash_data(tmp_path)
    os.utime(tmp_path / "1.png", (0, 0))
    assert digests.hash_data(tmp_path) != original_digest


def test_an_earlier_model_still_finds_its_training_directory(shapes_model, tmp_path):
    storage.write_files(tmp_path / "class", {"1.png": b"image"})
    record = {"source_sha256": "d41f3d9e1bbabbfb0519b0eb3278d9187209e7426fe67cfdfc8cc98ae0188dfb"}
    model = replace(nearfab.load(shapes_model).model_, source=tmp_path, record=record)
    assert baselines.training_file(model) == tmp_path
