"""What the networks share as scikit-learn classifiers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from nearfab import digests, outputs
from nearfab.boards import Board, board_named
from nearfab.errors import InputError, require_choice, require_range, require_rate
from nearfab.golden import Format, Model, Results
from nearfab.golden.arithmetic import Floats, Ints
from nearfab.golden.network import MAX_CLASSES
from nearfab.golden.scaling import MAX_BITS
from nearfab.inputs import Labelled
from nearfab.roles import Roles
from nearfab.storage import PathLike
from nearfab.targets import engine_of
from nearfab.training.calibration import calibrate_threshold
from nearfab.training.holdout import select_calibration_rows


class Classifier(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """After `fit`, `model_` is the integer model."""

    network: ClassVar[str]
    architectures: ClassVar[tuple[str, ...]] = ("engine",)
    bits: int | None
    arch: str
    board: str | None
    rate: float | None
    reject: float | None
    like: Any
    random_state: Any
    model_: Model

    @staticmethod
    @abstractmethod
    def read(data: PathLike, **roles: Unpack[Roles]) -> Labelled:
        """The labelled samples in a file or a folder."""

    @staticmethod
    @abstractmethod
    def trials(data: Labelled, board: Board) -> Iterator[dict[str, Any]]:
        """The parameters that `explore` tries, `arch` first, and the slowest to train ahead."""

    @abstractmethod
    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose on held-out samples whatever was left as None, then train on all of them.

        Samples with equal `groups`, such as windows of one recording, are held out together.
        """

    def fit_path(self, data: PathLike, label: str | None = None, **roles: Any) -> Self:
        """Fit to what `read` gives."""
        found = self.read(data, label=label, **roles)
        self._fit_labelled(found)
        record = {
            **self.model_.record,
            **found.notes,
            "source_sha256": digests.hash_data(Path(data)),
        }
        return self._adopt(
            replace(self.model_, record=record, source=Path(data).resolve(), **found.names)
        )

    def _fit_labelled(self, data: Labelled) -> None:
        self.fit(data.samples, data.labels, data.groups)

    @abstractmethod
    def classify(self, X: Any) -> Results:
        """Each sample's index in `classes_`, its distance and runner-up, as the chip gives them."""

    def check_parameters(self) -> None:
        """Raise InputError for a parameter that is wrong whatever the data."""
        self._board()

    def _board(self) -> Board | None:
        """The board, once the options that all networks have are checked."""
        require_choice("arch", self.arch, self.architectures)
        if self.bits is not None:
            require_range("bits", self.bits, 1, MAX_BITS)
        require_rate(self.rate, self.board)
        reject = self.reject
        if reject is not None and not (isinstance(reject, Real) and 0 < float(reject) < 1):
            raise InputError(f"--reject is a share between 0 and 1, such as 0.01, not {reject!r}")
        return None if self.board is None else board_named(self.board)

    def _engine(self) -> Format | None:
        """The one that `like` names."""
        if self.like is not None and self.arch == "wired":
            raise InputError(
                "a wired core is never loaded into another, so it cannot be --like one"
            )
        return None if self.like is None else engine_of(self.like)[0]

    def _settings(self, seed: int) -> dict[str, Any]:
        return {**self.get_params(deep=False), "like": None, "random_state": seed}

    def _set_aside(
        self, labels: Ints, seed: int, groups: Ints | None = None, samples: Floats | None = None
    ) -> NDArray[np.bool_]:
        """Return the mask of the rows that only calibrate `reject`."""
        if self.reject is None:
            return np.zeros(len(labels), bool)
        return select_calibration_rows(labels, self.reject, seed, groups, samples)

    def _calibrated(self, model: Model, samples: Any) -> Model:
        return model if self.reject is None else calibrate_threshold(model, samples, self.reject)

    def _seed(self) -> int:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        require_range("seed", seed, 0, 2**63 - 1)
        return int(seed)

    @staticmethod
    def _classes(targets: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
        """The different labels, and each target's index among them."""
        check_classification_targets(targets)
        classes, labels = np.unique(targets, return_inverse=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"training needs 2 to {MAX_CLASSES:,} classes, and the labels make "
                f"{len(classes):,} class{'' if len(classes) == 1 else 'es'}"
            )
        return classes, labels

    def predict(self, X: Any) -> NDArray[Any]:
        """The labels that the integer model, and so the chip, gives."""
        indices = self.classify(X).label
        self.model_.require_units()
        return self.model_.get_labels(indices)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model file. A file that is not a model is replaced only with `force`."""
        check_is_fitted(self)
        outputs.write_model(self.model_, path, force=force)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """The fitted classifier around `model`."""
        known = cls().get_params()
        settings = {name: value for name, value in model.settings.items() if name in known}
        return cls(**settings)._adopt(model)

    def _adopt(self, model: Model) -> Self:
        self.model_, self.classes_ = model, model.labels
        return self
