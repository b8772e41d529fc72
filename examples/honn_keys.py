"""The HONN paper's experiment: seven keys, learnt from one view each and seen again turned.

python examples/honn_keys.py [-o keys.png]

The paper's keys are not public. docs/networks.md says what is reconstructed.
"""

import argparse
from math import comb

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import nearfab

# Each is the squareness of its head, and the depths of its cuts.
KEYS = {
    "attic": (2, [0, 2, 0, 0, 1]),
    "barn": (2, [2, 2, 1, 0, 0]),
    "cellar": (2, [1, 0, 1, 2, 2]),
    "door": (4, [0, 0, 2, 2, 0]),
    "engine": (4, [2, 1, 1, 1, 2]),
    "flat": (1.4, [2, 0, 2, 0, 2]),
    "gate": (1.4, [0, 1, 0, 1, 0]),
}
TESTS = {"turned": (0, 0), "20% lost": (0.2, 0), "5% stray": (0, 0.05)}
VIEWS = 10
EVERY_PIXEL = {"pixels": 0, "normalise": False}
NETWORKS = {
    "equal, perceptron": {**EVERY_PIXEL, "rule": "perceptron"},
    "similar, perceptron": {**EVERY_PIXEL, "rule": "perceptron", "triangles": "similar"},
    "equal": EVERY_PIXEL,
    "similar": {**EVERY_PIXEL, "triangles": "similar"},
    "equal, thinned": {},
}


def outline(name: str) -> NDArray:
    """The corners of a key about 0.75 long, around the origin."""
    squareness, cuts = KEYS[name]
    angles = np.linspace(0.4, 2 * np.pi - 0.4, 40)
    round_head = np.column_stack([np.cos(angles), -np.sin(angles)])
    head = 0.15 * round_head / np.linalg.norm(round_head, squareness, axis=1, keepdims=True)
    depths = np.column_stack([np.zeros(len(cuts)), cuts]).ravel()
    blade = np.column_stack([np.linspace(0.2, 0.52, len(depths)), 0.06 - 0.04 * depths])
    return np.vstack([head, blade, [[0.56, 0.06], [0.6, 0], [0.56, -0.06]]]) - [0.22, 0]


def draw(name: str, field: int, angle: float = 0, shift: NDArray | float = 0) -> NDArray:
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    image = Image.new("1", (field, field))
    corners = np.rint((outline(name) @ turn + shift + 0.5) * field)
    ImageDraw.Draw(image).polygon(corners.ravel().tolist(), outline=1)
    return np.array(image)


def seen_again(
    name: str, field: int, lost: float, stray: float, rng: np.random.Generator
) -> NDArray:
    image = draw(name, field, rng.uniform(0, 2 * np.pi), rng.uniform(-0.08, 0.08, 2))
    kept = image & (rng.random(image.shape) >= lost)
    return kept | (rng.random(image.shape) < stray * image.mean())


def picture(images: list[NDArray], truth: list[str], answers: NDArray) -> Image.Image:
    side, columns = len(images[0]), len(KEYS)
    sheet = Image.new("RGB", (side * columns, side * len(images) // columns), "white")
    for at, (image, name, answer) in enumerate(zip(images, truth, answers, strict=True)):
        corner = (at % columns * side, at // columns * side)
        sheet.paste(Image.fromarray(~image), corner)
        caption = answer if answer == name else f"{answer}, not {name}"
        ImageDraw.Draw(sheet).text(corner, caption, "green" if answer == name else "red")
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="keys.png", help="the picture to write")
    parser.add_argument("--fields", type=int, nargs="+", default=[60, 170])
    arguments = parser.parse_args()
    names, truth, rng = list(KEYS), list(KEYS) * VIEWS, np.random.default_rng(0)
    for field in arguments.fields:
        train = [draw(name, field) for name in names]
        tests = [
            [seen_again(name, field, *noise, rng) for name in truth] for noise in TESTS.values()
        ]
        print(f"\n{f'{field} x {field}':22}", *(f"{test:>9}" for test in TESTS), end="")
        print(f"{'weights':>21}{'triangles an image':>21}")
        for title, options in NETWORKS.items():
            honn = nearfab.HONN(**options).fit(train, names)
            network = honn.model_.network
            triangles = network.mean_terms(honn.model_.levels(nearfab.figures(train)))
            print(f"{title:22}", *(f"{honn.score(test, truth):9.0%}" for test in tests), end="")
            print(f"{network.costs.size:21,}{triangles:21,.0f}", flush=True)
        every = comb(field * field, 3)
        print(f"{'all triples, no sharing':52}{every * len(names):21,}{every:21,}")
    shown = [image for test in tests for image in test[: len(names)]]
    picture(shown, names * len(tests), honn.predict(shown)).save(arguments.output)
    print(f"\nThe last network's answers are drawn in {arguments.output}")


if __name__ == "__main__":
    main()
