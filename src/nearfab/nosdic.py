"""NOSDIC as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_is_fitted,
)

from nearfab import prototypes
from nearfab.boards.fit import fit, fit_wired
from nearfab.errors import FitError, InputError, MemoryFullError, require_choice, require_range
from nearfab.feature_ranges import parse_ranges, require_trainable_values
from nearfab.golden import (
    Model,
    Nosdic,
    SumGraph,
    growth,
)
from nearfab.golden.arithmetic import Floats
from nearfab.golden.network import MAX_UNITS, MAX_WEIGHTS
from nearfab.golden.wired import MAX_TERMS, structures
from nearfab.learnability import select_learnable_rows
from nearfab.table_classifier import TableClassifier
from nearfab.training.grow import GrowTrainer, grow_wired
from nearfab.training.holdout import require_calibration_count
from nearfab.training.nosdic import PrototypeTrainer
from nearfab.training.preprocessing import Preprocessing
from nearfab.training.search import Found, Limits
from nearfab.training.trainer import Rows, Trained, Trainer

_GROWN_BITS = 8


class NOSDIC(TableClassifier):
    """The class of the nearest unit, by the sum of |e - p|^`power` over integer features.

    `units` (over all classes) and `bits` are chosen on held-out rows unless given, within `board`
    and `rate` (samples a second on it). `rule` is "prototypes", a few units trained by gradient,
    or "grow", the paper's, where `units` is the most that may be added. `finder` is "tree",
    "decrement" or "stepped"; all give the same answers. `arch` is "engine", or "wired" within
    `max_luts`, which leaves out the `runner_up` unless that is asked for. `reject` is the share of
    usual samples that may be called unknown. `range` maps features, by name or index, to the
    (low, high) that their levels must cover, for classes that are learnt later. The model will load
    into the engine of `like`.
    """

    network = Nosdic.name
    _RULES: ClassVar = {"prototypes": PrototypeTrainer, "grow": GrowTrainer}

    def __init__(
        self,
        *,
        units: int | None = None,
        bits: int | None = None,
        power: int = 1,
        finder: str = "tree",
        rule: str = "prototypes",
        arch: str = "engine",
        board: str | None = None,
        rate: float | None = None,
        max_luts: int | None = None,
        runner_up: bool | None = None,
        reject: float | None = None,
        range: Any = None,
        like: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.units = units
        self.bits = bits
        self.power = power
        self.finder = finder
        self.rule = rule
        self.arch = arch
        self.board = board
        self.rate = rate
        self.max_luts = max_luts
        self.runner_up = runner_up
        self.reject = reject
        self.range = range
        self.like = like
        self.random_state = random_state

    def _trainer(self) -> Trainer:
        require_choice("rule", self.rule, self._RULES)
        trainer: Trainer = self._RULES[self.rule](self.power, self.finder, self.reject is not None)
        return trainer

    def _train_wired(self, rows: Rows, limits: Limits, seed: int) -> Found:
        trainer = self._trainer()
        if not isinstance(trainer, GrowTrainer):
            return super()._train_wired(rows, limits, seed)
        return grow_wired(trainer, rows, limits, self._luts(limits, rows.samples.shape[1]), seed)

    def _train(self, rows: Rows, limits: Limits, seed: int) -> tuple[Trained, dict[str, Any]]:
        trained, notes = super()._train(rows, limits, seed)
        network = trained.network
        if (
            self.rule == "grow"
            and isinstance(network, Nosdic)
            and network.format.terms <= MAX_TERMS
        ):
            notes["structure"] = {
                name: list(each.size) for name, each in structures(network).items()
            }
        return trained, notes

    @classmethod
    def from_prototypes(
        cls, source: Any, labels: ArrayLike | None = None, *, samples: Any = None, **options: Any
    ) -> Self:
        """A fitted classifier around rows with those `labels`, and with no training.

        Without labels, `source` is a fitted `KNeighborsClassifier` of one neighbour or a
        `NearestCentroid`, alone or behind scalers in a `Pipeline`. Typical `samples` set the range
        of the inputs and the bits. `options` are the classifier's parameters.
        """
        if labels is None:
            found = prototypes.of_estimator(source)
            if options.setdefault("power", found.power) != found.power:
                raise InputError(f"the classifier's metric has a power of {found.power}")
        else:
            found = prototypes.Prototypes(source, np.asarray(labels))
        self = cls(**options)
        points, targets = self._checked(found.points, found.labels, reset=True)
        if hasattr(source, "feature_names_in_"):
            self.feature_names_in_ = source.feature_names_in_
        classes, indices = self._classes(targets)
        if self.units not in (None, len(points)) or (self.reject and samples is None):
            raise InputError("the prototypes fix the units, and reject needs samples")
        samples = None if samples is None else self._checked(samples, reset=False)
        limits, features = self._limits(len(classes)), self._get_feature_names()
        require_trainable_values(points, features)
        bounds = parse_ranges(self.range, features)
        trainer = GrowTrainer(self.power, self.finder, self.reject is not None)
        bits = self.bits or (limits.like.bits if limits.like else None)
        found = found._replace(points=points, labels=indices)
        trained = prototypes.quantise_prototypes(trainer, found, samples, bounds, bits)
        if limits.like:
            limits.like.require_room(trained.network.format)
        elif self.arch == "wired":
            area = fit_wired(trained.network, limits.board, self.rate).luts
            if self.max_luts is not None and area > self.max_luts:
                raise FitError(f"wired, they take about {area:,} LUTs, not {self.max_luts:,}")
        else:
            fit(trained.network.format, limits.board, self.rate)
        # The valid range covers the samples too, as if they were of the classes predicted.
        samples = points[:0] if samples is None else samples
        rows = Rows(np.vstack([points, samples]), np.r_[indices, trained.labels(samples)])
        preprocessing = Preprocessing(rows, bounds, None, rows)
        others = prototypes.exclude_prototypes(samples, points)
        if self.reject is not None:
            require_calibration_count(len(others), self.reject, "are not prototypes themselves")
        model = self._build_model(trained, preprocessing, classes, others, self._seed())
        return self._adopt(replace(model, record={"rows": len(points)}))

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        *,
        capacity: int | None = None,
    ) -> Self:
        """In order, each sample that is misclassified or unknown becomes a unit, as on the chip.

        Before any fit, it starts with no units, and these samples fix the scaling. A new label
        adds a class. Raises MemoryFullError at the first sample that would pass `capacity` units,
        and keeps all that came before it. Raises InputError, and learns nothing, if samples lie so
        far out of range that they clip into another class's values.
        """
        fitted = hasattr(self, "model_")
        samples, targets = self._checked(X, y, reset=not fitted)
        check_classification_targets(targets)
        model = self.model_ if fitted else self._empty(samples, targets, classes)
        most = min(MAX_UNITS, MAX_WEIGHTS // samples.shape[1])
        if engine := self._engine():
            engine.require_room(growth.with_classes(model, targets).network.format)
            most = engine.units
        if capacity is None:
            capacity = min((self.rule == "grow" and self.units) or most, most)
        require_range("capacity", capacity, 0, most)
        model = growth.with_classes(model, targets)
        rows = select_learnable_rows(model, samples, targets)
        model, full = growth.taught(model, samples[rows], targets[rows], capacity)
        self._adopt(model)
        if full is not None:
            row = int(rows[full])
            raise MemoryFullError(
                f"all {capacity:,} units were in use at sample {row + 1:,}", row, model
            )
        return self

    def _empty(self, samples: Floats, targets: NDArray[Any], classes: ArrayLike | None) -> Model:
        self._board()
        if self.reject is not None:
            raise InputError("the reject threshold is calibrated by fit, which must come first")
        features = self._get_feature_names()
        require_trainable_values(samples, features)
        rows, bounds = (
            Rows(samples, np.zeros(len(samples), int)),
            parse_ranges(self.range, features),
        )
        preprocessing = Preprocessing.from_knots(rows, {}, bounds)
        frame = preprocessing.rows.frame(shared=not bounds)
        if not frame.gain.any():
            raise InputError("the first samples fix the scaling, which one sample alone cannot")
        names, engine = np.unique(targets if classes is None else classes), self._engine()
        bits = self.bits or (engine.bits if engine else _GROWN_BITS)
        trainer, none = GrowTrainer(self.power, self.finder), np.zeros((0, samples.shape[1]))
        trained = Trained(
            frame.quantised(preprocessing.rows.samples, bits, range_check=False)[0],
            trainer.network(none.astype(int), np.zeros(0, int), len(names), bits),
            trainer.reference(frame, none, np.zeros(0, int)),
        )
        return self._build_model(trained, preprocessing, names, samples[:0], self._seed())

    def forget(self) -> Self:
        """Drop every unit, and keep the scaling, the classes and the threshold."""
        check_is_fitted(self)
        return self._adopt(growth.emptied(self.model_))

    def structures(self) -> dict[str, SumGraph]:
        """The exemplars as a `flat` net, `split` into the paper's two layers, and then `merged`."""
        check_is_fitted(self)
        if not isinstance(self.model_.network, Nosdic):
            raise InputError("sparse units have no exemplars to split")
        return structures(self.model_.network)
