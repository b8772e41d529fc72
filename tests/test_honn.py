"""HONN's arithmetic against the plain third-order sum, its training, and its commands."""

import csv
import io
import json
import math
import re
from itertools import combinations
from pathlib import Path

import networks
import numpy as np
import pytest
from checks import assert_bench_passes, example
from drawings import SHAPES, disc, draw

import nearfab
from nearfab.golden.honn import SCHEMES, padded
from nearfab.golden.listing import PairLister, pair_count
from nearfab.golden.triangles import EqualTriangles, SimilarTriangles
from nearfab.training.honn_rules import RULES

NAMES = list(SHAPES)


def test_bins_worked_out_by_hand():
    right = np.array([[0, 0], [30, 0], [0, 40]])
    # Sides 30, 40 and 50 in steps of 8 are 3, 5 and 6: C(8, 3) + C(6, 2) + 3.
    assert np.flatnonzero(EqualTriangles(8, 64).histogram(right)).tolist() == [56 + 15 + 3]
    # Directions 0, 90 and 126.9 degrees are 0, 30 and 42: gaps of 12, 18 and 30, halved.
    assert np.flatnonzero(SimilarTriangles(60).histogram(right)).tolist() == [6 * 16 + 9]


def test_totals_equal_the_third_order_sum_over_all_triples_of_a_tiny_field():
    network = networks.honn(36, levels=5, reach=7)
    image = np.random.default_rng(0).random((6, 6)) < 0.6
    bins = sorted(
        ((a, b, c) for c in range(5) for b in range(c + 1) for a in range(b + 1)),
        key=lambda t: t[::-1],
    )
    expected = 0
    for triple in combinations(np.ndindex(6, 6), 3):
        sides = sorted(min(int(math.dist(*pair) * 5 / 7), 4) for pair in combinations(triple, 2))
        expected += network.costs[:, bins.index(tuple(sides))] * math.prod(
            image[at] for at in triple
        )
    assert network.totals(padded([np.argwhere(image)], 36)).tolist() == [expected.tolist()]


def test_directions_follow_the_arctangent():
    steps = np.indices((511, 511)).reshape(2, -1).T - 255
    exact = np.degrees(np.arctan2(steps[:, 1], steps[:, 0])) % 180 / 3
    clear = np.abs(exact - np.rint(exact)) > 0.005
    assert np.array_equal(SimilarTriangles(60).codes(0, steps)[clear], exact[clear].astype(int))


@pytest.mark.parametrize("scheme", [EqualTriangles(32, 200), SimilarTriangles(60)])
@pytest.mark.parametrize("spread", [9, 200])
def test_shifts_quarter_turns_and_order_change_nothing(scheme, spread):
    rng = np.random.default_rng(0)
    pixels = np.unique(rng.integers(spread, size=(60, 2)), axis=0)
    expected = scheme.histogram(pixels)
    assert expected.sum() == math.comb(len(pixels), 3)
    for _ in range(4):
        pixels = np.column_stack([spread - pixels[:, 1], pixels[:, 0]])
        assert np.array_equal(
            scheme.histogram(rng.permutation(pixels) + rng.integers(50, size=2)), expected
        )


def test_only_similar_triangles_ignore_scale():
    pixels = np.random.default_rng(0).permutation(np.indices((9, 9)).reshape(2, -1).T)[:20]
    for scheme, same in [(SimilarTriangles(36), True), (EqualTriangles(16, 30), False)]:
        # Slopes of exactly 1 lie on a threshold, and stay on it.
        assert np.array_equal(scheme.histogram(pixels), scheme.histogram(3 * pixels)) == same


def test_a_pair_is_listed_on_every_clock():
    lister = PairLister(pixels=40, lanes=4)
    for at in range(40):
        lister.tick({"features": [at, 0], "last": at == 39}, True)
    listed = [lister.tick(None, True) or lister.output is not None for _ in range(4000)]
    assert re.fullmatch(f"0*1{{{pair_count(40, 4)}}}0+", "".join(str(int(each)) for each in listed))
    assert math.comb(128, 3) / (8 * pair_count(128, 8)) > 0.9


@pytest.fixture(scope="module")
def turned():
    truth = NAMES * 5
    return [draw(name, 37 * at + 5) for at, name in enumerate(truth)], truth


@pytest.mark.parametrize("triangles", SCHEMES)
@pytest.mark.parametrize("rule", [None, *RULES])
def test_one_view_is_enough(turned, triangles, rule):
    honn = nearfab.HONN(triangles=triangles, rule=rule, pixels=48)
    honn.fit([draw(name) for name in NAMES], NAMES)
    assert honn.score(*turned) >= (0.5 if rule == "perceptron" else 1)


def test_sizes_and_outlines_change_nothing_by_default():
    honn = nearfab.HONN().fit([draw(name) for name in NAMES], NAMES)
    for options in [{"radius": 15}, {"radius": 700, "side": 1500}, {"filled": False}]:
        assert honn.predict([draw(name, 33, **options) for name in NAMES]).tolist() == NAMES


@pytest.mark.parametrize("views", [1, 4])
@pytest.mark.parametrize("other", [{"radius": 20}, {"radius": 30, "hole": 12}])
def test_classes_that_differ_only_in_size_or_in_a_hole(views, other):
    def images(centres):
        return [disc(centre=at, **kind) for at in centres for kind in ({"radius": 30}, other)]

    honn = nearfab.HONN(pixels=48).fit(images(np.linspace(55, 56, views)), [0, 1] * views)
    assert honn.predict(images([45.7, 70.1])).tolist() == [0, 1, 0, 1]


def test_with_both_options_off_no_pixel_is_lost():
    images = [draw(name, radius=75, side=170, filled=False) for name in NAMES]
    model = nearfab.HONN(pixels=0, normalise=False, rule="perceptron").fit(images, NAMES).model_
    for image, sent in zip(images, model.levels(nearfab.figures(images)), strict=True):
        moved = sent[sent[:, 0] >= 0] - np.argwhere(image)[:, ::-1]
        assert (moved == moved[0]).all()
    with pytest.raises(nearfab.InputError, match=r"image 1: it has [\d,]+ active pixels"):
        model.classify(nearfab.figures([np.indices((60, 60)).sum(axis=0) % 3 == 1]))
    with pytest.raises(nearfab.InputError, match="image 1: the shape is wider than the field"):
        model.classify(nearfab.figures([np.pad(np.eye(300) * (np.arange(300) % 9 == 1), 1)]))


def test_a_board_and_rate_bound_the_model():
    honn = nearfab.HONN(board="icebreaker", rate=3000).fit([draw(name) for name in NAMES], NAMES)
    assert honn.model_.network.format.pixels < 128


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"triangles": "right"}, "one of equal, similar"),
        ({"pixels": 2}, "pixels, unless 0"),
        ({"levels": 40}, "levels must be"),
        ({"rule": "grow"}, "rule must be"),
        ({"finder": "decrement"}, "--finder stepped"),
        ({"board": "icebreaker", "rate": 1e7}, "samples a second on icebreaker"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(nearfab.InputError, match=message):
        nearfab.HONN(**options).fit([draw(name) for name in NAMES], NAMES)


def test_train_and_predict(cli, shape_folders, tmp_path):
    train, test = shape_folders
    trained = cli("train", train, "-o", tmp_path / "m", "--pixels", 32, "--no-normalise")
    assert "HONN, 4 classes" in trained.stdout, trained.stderr
    golden = cli("predict", tmp_path / "m", test).stdout
    rows = list(csv.DictReader(io.StringIO(golden)))
    assert [row["label"] for row in rows] == [Path(row["file"]).parent.name for row in rows]
    assert len(rows) == 16
    assert cli("predict", tmp_path / "m", test, "--on", "rtl").stdout == golden
    assert cli("predict", tmp_path / "m", rows[5]["file"]).stdout.splitlines()[1] in golden


def test_compare_sim_and_verilog(cli, shapes_model, shape_folders, tmp_path):
    report = json.loads(cli("compare", shapes_model, shape_folders[1], "--json").stdout)
    assert (report["mismatches"], report["accuracy"]["rtl"]) == (0, 1)
    assert report["terms_per_sample"] == math.comb(32, 3)
    assert report["baseline_method"] == "trained on 4 rows"
    assert re.search(
        r"core +PASS", cli("sim", shapes_model, shape_folders[1], "--samples", 2).stdout
    )
    core, description, bench, _ = nearfab.write_verilog(shapes_model, tmp_path)
    assert json.loads(description.read_text())["input"]["features"] == ["x", "y"]
    assert_bench_passes(tmp_path, bench, core)


@pytest.mark.full
def test_the_keys_example(tmp_path):
    output = example("honn_keys.py", tmp_path, "--fields", "60")
    turned = re.findall(r"^(\D+?) +(\d+)% +\d+%", output, re.M)
    scores = {title.split("\n")[-1]: int(score) for title, score in turned}
    assert scores["equal"] > 90 > scores["equal, perceptron"] > scores["similar, perceptron"]
    assert (tmp_path / "keys.png").read_bytes().startswith(b"\x89PNG")
