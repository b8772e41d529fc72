"""The network for images, as a scikit-learn classifier."""

import warnings
from collections.abc import Iterator
from itertools import compress, product
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from nearfab import images
from nearfab.boards import Board
from nearfab.classifier import Classifier
from nearfab.errors import InputError, require_choice, require_range
from nearfab.golden import Honn, HonnFormat, ImageModel, Results
from nearfab.golden.honn import MAX_PIXELS, SCHEMES
from nearfab.inputs import Labelled
from nearfab.roles import Roles
from nearfab.storage import PathLike
from nearfab.training.honn import HonnSearch
from nearfab.training.honn_rules import RULES
from nearfab.training.validation import describe_validation

TRIED_LEVELS, TRIED_PIXELS = (8, 16, 24), (128, 64, 32)


class HONN(Classifier):
    """Recognises a shape at any position and rotation, from the triangles that its pixels make.

    Samples are images: arrays, Pillow images or files, of any sizes. `triangles` is "equal" or
    "similar", with sides in so many `levels`. A shape is thinned to so many `pixels`, or with 0
    keeps all. `normalise` brings all shapes to one size, and `holes` keeps their inner edges when
    thinning. `rule` is "discriminant", "log", "averaged" or "perceptron", the paper's. `bits` is a
    weight's width. What is left as None is chosen from the training images, `board` and `rate`.
    `reject` and `like` are as for NOSDIC.
    """

    network = Honn.name
    bits: int

    def __init__(
        self,
        *,
        triangles: str = "equal",
        levels: int | None = None,
        pixels: int | None = None,
        normalise: bool | None = None,
        holes: bool | None = None,
        rule: str | None = None,
        bits: int = 8,
        finder: str = "tree",
        arch: str = "engine",
        board: str | None = None,
        rate: float | None = None,
        reject: float | None = None,
        like: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.triangles = triangles
        self.levels = levels
        self.pixels = pixels
        self.normalise = normalise
        self.holes = holes
        self.rule = rule
        self.bits = bits
        self.finder = finder
        self.arch = arch
        self.board = board
        self.rate = rate
        self.reject = reject
        self.like = like
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        if groups is not None:
            raise InputError("a HONN takes no groups")
        board, seed = self._board(), self._seed()
        require_choice("triangles", self.triangles, SCHEMES)
        if self.rule is not None:
            require_choice("rule", self.rule, RULES)
        if self.pixels not in (None, 0):
            require_range("pixels, unless 0 for all,", self.pixels, 3, MAX_PIXELS)
        for name in ("normalise", "holes"):
            require_choice(name, getattr(self, name), (None, True, False))
        figures, targets = images.figures(X), np.asarray(y)
        if targets.shape != (len(figures),):
            raise InputError(
                f"{len(figures)} images need as many labels, not shape {targets.shape}"
            )
        # One image a class is this network's usual case, and scikit-learn would warn of it.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            classes, labels = self._classes(targets)
        settings, aside = self._settings(seed), self._set_aside(labels, seed)
        options = {k: v for k, v in settings.items() if k not in ("arch", "reject", "random_state")}
        options |= {"board": board, "like": self._engine()}
        if options["like"] and not isinstance(options["like"], HonnFormat):
            raise InputError("--like names another network, into which no HONN loads")
        kept = list(compress(figures, ~aside))
        found = HonnSearch(figures=kept, labels=labels[~aside], seed=seed, **options).run()
        record = {
            "rows": len(figures),
            "rule": found.rule,
            "class_rows": np.bincount(labels).tolist(),
            **describe_validation(found.validation),
        }
        model = ImageModel(
            network=found.network,
            scaling=found.placement,
            reference=found.reference,
            labels=classes,
            settings=settings,
            record=record,
        )
        return self._adopt(self._calibrated(model, list(compress(figures, aside))))

    @staticmethod
    def read(data: PathLike, **roles: Unpack[Roles]) -> Labelled:
        images.refuse_label(roles.get("label"))
        for option in (name for name, value in roles.items() if value):
            raise InputError(f"--{option} names a column of a table, and a folder has none")
        files, labels = images.labelled_files(Path(data))
        return Labelled(np.fromiter(images.figures(files), object), labels, None, {}, {})

    @staticmethod
    def trials(data: Labelled, board: Board) -> Iterator[dict[str, Any]]:
        for pixels, levels in product(TRIED_PIXELS, TRIED_LEVELS):
            yield {"arch": "engine", "levels": levels, "pixels": pixels}

    def classify(self, X: Any) -> Results:
        check_is_fitted(self)
        return images.classify_images(X, self.model_.classify)
