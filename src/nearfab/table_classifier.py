"""What the networks for tables share as scikit-learn classifiers."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from nearfab import tables
from nearfab.boards import Board
from nearfab.boards.fit import fit_wired, within
from nearfab.boards.wired import likely_rate, most_luts
from nearfab.classifier import Classifier
from nearfab.errors import FitError, InputError, require_range
from nearfab.feature_ranges import FeatureNames, parse_ranges, require_trainable_values
from nearfab.golden import (
    Model,
    Results,
    sparse,
)
from nearfab.golden.arithmetic import Floats
from nearfab.golden.model import require_finite
from nearfab.golden.network import MAX_UNITS
from nearfab.inference import classify_data
from nearfab.inputs import Labelled, is_dataframe
from nearfab.roles import Roles, read_training
from nearfab.storage import PathLike
from nearfab.training.frame import Bounds
from nearfab.training.grow import GrowTrainer
from nearfab.training.preprocessing import Preprocessing
from nearfab.training.search import Found, Limits, Search
from nearfab.training.sparse import MAX_LUTS, Goal, SparseTrainer, usual_luts
from nearfab.training.trainer import Rows, Trained, Trainer, unit_ladder
from nearfab.training.validation import describe_validation

TRIED_BITS = (4, 6, 8)
_TRIED_WIRED_UNITS = (1, 3)  # a class, for which a wired core is given room


class TableClassifier(Classifier):
    architectures = ("engine", "wired")
    units: int | None
    max_luts: int | None
    runner_up: bool | None
    finder: str
    power: int
    range: Any
    n_features_in_: int

    @abstractmethod
    def _trainer(self) -> Trainer: ...

    def check_parameters(self) -> None:
        super().check_parameters()
        self._trainer()

    def _limits(self, classes: int) -> Limits:
        if self.units is not None:
            require_range(f"units, for {classes} classes,", self.units, classes, MAX_UNITS)
        board = self._board()
        if self.arch != "wired":
            board = within(board, self.max_luts)
        return Limits(self.units, self.bits, board, self.rate, self._engine())

    def _luts(self, limits: Limits, features: int) -> int | None:
        """The area that a wired core may take, if anything bounds it."""
        bounds = []
        if self.max_luts is not None:
            require_range("max_luts", self.max_luts, 1, MAX_LUTS)
            bounds.append(self.max_luts)
        if board := limits.board:
            if not (most := most_luts(board, features)):
                raise FitError(f"wired, {features:,} features alone are too many for {board.name}")
            bounds.append(min(most, MAX_LUTS))
            if (self.rate or 0) > (reach := likely_rate(board)):
                raise FitError(
                    f"a wired core gives about {reach:,.0f} samples a second on {board.name}"
                )
        return min(bounds, default=None)

    def _train_wired(self, rows: Rows, limits: Limits, seed: int) -> Found:
        classes = int(rows.labels.max()) + 1
        luts = self._luts(limits, rows.samples.shape[1]) or usual_luts(self.units or 2 * classes)
        trainer = SparseTrainer(
            family=self.network,
            power=self.power,
            bits=self.bits or sparse.MAX_SPARSE_BITS,
            finder=self.finder,
            runner_up=self.max_luts is None if self.runner_up is None else self.runner_up,
            range_check=self.reject is not None,
        )
        return Found(trainer.train(rows, Goal(luts, self.units), seed, limits.groups), None)

    def _train(self, rows: Rows, limits: Limits, seed: int) -> tuple[Trained, dict[str, Any]]:
        """The network, and what to note of it."""
        if self.arch != "wired":
            trained, validation = Search(self._trainer(), rows, limits, seed).run()
            return trained, describe_validation(validation)
        trained, validation = self._train_wired(rows, limits, seed)
        shape = fit_wired(trained.network, limits.board)
        area = {"luts": shape.luts, "flip_flops": shape.flip_flops}
        return trained, describe_validation(validation) | area

    def _select_preprocessing(
        self, rows: Rows, bounds: Bounds, limits: Limits, seed: int
    ) -> Preprocessing:
        trainer = self._trainer()
        if self.runner_up is False and (self.arch != "wired" or isinstance(trainer, GrowTrainer)):
            raise InputError("only a wired core of sparse units can go without the runner-up")
        if self.arch == "wired":
            # A wired search is slow, so a dense network of the same width stands in for it.
            limits = Limits(bits=self.bits or sparse.MAX_SPARSE_BITS, groups=limits.groups)
        search = cache(lambda: Search(trainer, replace(rows, bounds=bounds), limits, seed))
        return Preprocessing.select(
            rows, bounds, lambda warped: search().validate_rows(warped), bits=limits.bits, seed=seed
        )

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        samples, targets = self._checked(X, y, reset=True)
        return self._fit_table(samples, targets, groups, self._get_feature_names())

    def _fit_labelled(self, data: Labelled) -> None:
        samples, targets = self._checked(data.samples, data.labels, reset=True)
        features = FeatureNames(data.names["columns"], data.notes["feature_positions"])
        self._fit_table(samples, targets, data.groups, features)

    def _get_feature_names(self) -> FeatureNames:
        names = getattr(self, "feature_names_in_", None)
        numbers = range(1, self.n_features_in_ + 1)
        return FeatureNames(None if names is None else tuple(names), numbers)

    def _fit_table(
        self,
        samples: Floats,
        targets: NDArray[Any],
        groups: ArrayLike | None,
        features: FeatureNames,
    ) -> Self:
        (classes, labels), seed = self._classes(targets), self._seed()
        require_trainable_values(samples, features)
        bounds, members = parse_ranges(self.range, features), None
        if groups is not None:
            check_consistent_length(labels, groups)
            members = np.unique(column_or_1d(groups), return_inverse=True)[1]
        limits, aside = self._limits(len(classes)), self._set_aside(labels, seed, members, samples)
        if members is not None:
            limits = replace(limits, groups=members[~aside])
        rows = Rows(samples[~aside], labels[~aside]) if aside.any() else Rows(samples, labels)
        preprocessing = self._select_preprocessing(rows, bounds, limits, seed)
        # Samples between the classes must be unknown, or a warp must leave room to learn them.
        needs_resolution = self.reject is not None or preprocessing.warp is not None
        limits = replace(limits, needs_resolution=needs_resolution)
        trained, notes = self._train(preprocessing.rows, limits, seed)
        record = {"rows": len(samples), "class_rows": np.bincount(labels).tolist(), **notes}
        model = self._build_model(trained, preprocessing, classes, samples[aside], seed)
        return self._adopt(replace(model, record=record))

    def _build_model(
        self,
        trained: Trained,
        preprocessing: Preprocessing,
        classes: NDArray[Any],
        calibration_samples: Floats,
        seed: int,
    ) -> Model:
        """Return the model for raw values, from a network that was trained on preprocessed ones."""
        scaling, reference, valid_range = preprocessing.fold_into(
            trained, calibration_samples, self.reject
        )
        features = self._get_feature_names()
        # As column numbers from 1, which JSON keeps and `fit` takes again.
        ranges = {str(index + 1): list(ends) for index, ends in preprocessing.bounds.items()}
        model = Model(
            network=trained.network,
            scaling=scaling,
            reference=reference,
            valid_range=valid_range,
            labels=classes,
            columns=None if features.names is None else tuple(features.names),
            settings=self._settings(seed) | {"range": ranges or None},
            record={"rows": len(preprocessing.raw.labels)},
        )
        return self._calibrated(model, calibration_samples)

    @staticmethod
    def read(data: PathLike, **roles: Unpack[Roles]) -> Labelled:
        table = read_training(data, **roles)
        names = {"columns": table.columns, "label_column": table.label_column}
        notes: dict[str, Any] = {
            "label_index": table.label_index,
            "feature_positions": table.feature_positions,
            "label_position": table.label_position,
        }
        if table.left_out:
            notes |= {"left_out": table.left_out, "identifiers": table.identifiers}
        return Labelled(table.samples, table.labels, table.groups, notes, names)

    @staticmethod
    def trials(data: Labelled, board: Board) -> Iterator[dict[str, Any]]:
        (rows, features), classes = data.samples.shape, len(np.unique(data.labels))
        most = most_luts(board, features)
        budgets = {min(usual_luts(each * classes), most) for each in _TRIED_WIRED_UNITS}
        for budget in sorted(budgets - {0}):
            yield {"arch": "wired", "max_luts": budget}
        for units, bits in product(unit_ladder(rows, features, classes)[::-1], TRIED_BITS):
            yield {"arch": "engine", "units": units, "bits": bits}

    def _match_columns(self, frame: Any) -> Any:
        """Return the model's features in the DataFrame `frame`, under the model's names."""
        samples = tables.read_frame(self.model_, frame)
        names = getattr(self, "feature_names_in_", None)
        return samples if names is None else type(frame)(samples, columns=names, copy=False)

    def _checked(self, X: ArrayLike, *y: ArrayLike, reset: bool) -> Any:
        """As scikit-learn's `validate_data`, with the place of a value that is missing."""
        if not reset and is_dataframe(X) and hasattr(self, "model_"):
            X = self._match_columns(X)
        found = validate_data(self, X, *y, dtype=np.float64, reset=reset, ensure_all_finite=False)
        require_finite(found[0] if y else found, getattr(self, "feature_names_in_", None))
        return found

    def _adopt(self, model: Model) -> Self:
        self.n_features_in_ = model.network.format.features
        if model.columns is not None:
            self.feature_names_in_ = np.array(model.columns, object)
        return super()._adopt(model)

    def classify(self, X: ArrayLike) -> Results:
        check_is_fitted(self)
        samples = self._checked(X, reset=False)
        return classify_data(self.model_, samples, None, self.model_.network.classify)
