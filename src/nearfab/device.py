"""A board on a serial port, or a virtual one: classifying, reloading and teaching."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearfab import learnt_units, outputs, progress
from nearfab.boards.driver import Driver
from nearfab.boards.session import Refusal, Session, open_port, with_timeouts
from nearfab.errors import DeviceError, InputError, MemoryFullError, MismatchError, require_range
from nearfab.golden import Design, Format, Model, Results, growth, port
from nearfab.golden.arithmetic import Ints
from nearfab.golden.network import TableNetwork
from nearfab.golden.protocol import BAUDS, Status
from nearfab.inference import classify_data
from nearfab.inputs import DataLike, ModelLike, as_labelled, as_model
from nearfab.learnability import select_learnable_rows
from nearfab.storage import PathLike


@dataclass(frozen=True)
class DeviceInfo:
    """`capacity` is what it was built for, and `model` the fingerprint of what was loaded.

    `learnt` counts the units added since then; they are `unsaved` until written to a file.
    Only a device that can learn counts its `units`.
    """

    capacity: Format
    wired: bool
    loaded: bool
    model: int
    classes: int
    units: int | None
    learnt: int
    unsaved: bool


class Device:
    """`port` is a serial port's name, or an open pyserial port. Unless given, `baud` is found.

    Faults on the wire are retried. What cannot be mended raises DeviceError within seconds.
    """

    def __init__(self, port: Any, *, baud: int | None = None) -> None:
        if baud is not None:
            require_range("baud", baud, 1, 10**9)
        named = isinstance(port, str | os.PathLike)
        self.name = os.fspath(port) if named else getattr(port, "name", "the device")
        self._port = open_port(self.name) if named else with_timeouts(port)
        try:
            self._driver = Driver(Session(self._port, self.name, [baud] if baud else BAUDS * named))
        except BaseException:
            self.close()
            raise
        self._checked: Model | None = None

    def close(self) -> None:
        self._port.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def retries(self) -> int:
        """How many faults on the wire have been mended."""
        return self._driver.session.retries

    def info(self) -> DeviceInfo:
        built = self._driver.description
        sizes = built.format
        if built.engine is None:
            return DeviceInfo(sizes, True, True, built.fixed_model, sizes.classes, None, 0, False)
        values = self._driver.registers()
        units = values["entrants"] if sizes.learns else None
        return DeviceInfo(
            capacity=sizes,
            wired=False,
            loaded=bool(values["state"] & port.LOADED),
            model=values["model"],
            classes=values["classes"],
            units=units,
            learnt=0 if units is None else units - values["first_units"],
            unsaved=bool(values["state"] & port.UNSAVED),
        )

    def _descended_from(self, model: Model) -> DeviceInfo:
        """Refuse a device that was not loaded with `model`, or with what that has grown from."""
        info = self.info()
        if not info.loaded:
            raise DeviceError(
                f"{self.name}: it has no model, as it starts empty or a reload was cut off: "
                "run upload"
            )
        if info.units is not None and growth.can_learn(model):
            model = growth.as_loaded(model, info.units - info.learnt, info.classes)
        if model.fingerprint() != info.model:
            remedy = "build a bitstream for this one" if info.wired else "run upload"
            raise InputError(
                f"{self.name}: it holds another model, so its labels would be wrong: {remedy}"
            )
        return info

    def _require_holding(self, model: Model) -> None:
        if model is self._checked:
            return
        info = self._descended_from(model)
        if model.network.format.units < (info.units or 0):
            raise InputError(
                f"{self.name}: it has learnt more than this model has, {info.units:,} units in "
                "all: run download for that model, or upload for this one"
            )
        grown = info.units is not None and model.network.format.units > info.units - info.learnt
        if grown and not growth.leads_to(model, *self._exemplars(model, info)):
            raise InputError(f"{self.name}: it has not learnt what this model has: run upload")
        self._checked = model

    def _exemplars(self, model: Model, info: DeviceInfo) -> tuple[Ints, Ints]:
        """The levels and the classes of all its units."""
        start = growth.as_loaded(model, 0, info.classes)
        return self._driver.exemplars(Design(start.network, self._driver.engine), info.units or 0)

    def classify(self, model: ModelLike, data: DataLike, *, label: str | None = None) -> Results:
        """As `nearfab.classify`. A device that does not hold `model` is refused."""
        model = as_model(model)
        return classify_data(model, data, label, partial(self._classify_levels, model))

    def _pad_features(self, model: Model, levels: Ints) -> Ints:
        return model.network.format.pad_features(levels, self._driver.description.format.features)

    def _classify_levels(self, model: Model, levels: Ints) -> Results:
        self._require_holding(model)
        network, description = model.network, self._driver.description
        if not isinstance(network, TableNetwork):
            return self._driver.classify(levels)
        results = self._driver.classify(self._pad_features(model, levels))
        if description.engine is None or description.format.range_check:
            return results
        # This engine was built for a model with no range check, so the host makes it.
        return results._replace(unknown=results.unknown | network.find_out_of_range(levels))

    def predict(
        self, model: ModelLike, data: DataLike, *, label: str | None = None
    ) -> NDArray[Any]:
        opened = as_model(model)
        opened.require_units()
        return opened.get_labels(self.classify(opened, data, label=label).label)

    def upload(self, model: ModelLike, *, discard: bool = False) -> None:
        """Load any model that fits. What it has learnt must be in a file first, or `discard`ed."""
        model, engine = as_model(model), self._driver.engine
        engine.format.require_room(model.network.format)
        if (info := self.info()).unsaved and info.loaded and not discard:
            raise InputError(
                f"{self.name}: what it has learnt is in no file yet: run download first, "
                "or upload with --discard"
            )
        self._checked = None
        self._driver.load(model.network, model.fingerprint())

    def download(
        self,
        model: ModelLike,
        output: PathLike | None = None,
        *,
        data: DataLike = None,
        y: Any = None,
        label: str | None = None,
        force: bool = False,
    ) -> Model:
        """The model that it holds: `model`, or what that grew from, and all that it has learnt.

        The chip only numbers its classes. New ones are named from the `data` that was taught.
        What it has learnt counts as saved once it is written to `output`, a regular file. Without
        `force`, that replaces only a model file, and none that has learnt units which it lacks.
        """
        if output is not None:
            outputs.require_model_replaceable(output, force=force, inputs=[data])
        model, engine = as_model(model), self._driver.engine
        taught = None if data is None else as_labelled(model, data, y, label)
        info = self._descended_from(model)
        if info.units is not None:
            levels, classes = self._exemplars(model, info)
            if not growth.leads_to(model, levels, classes):
                model = growth.as_loaded(model, info.units - info.learnt, info.classes)
            if not growth.leads_to(model, levels, classes):
                raise MismatchError(f"{self.name}: its weights are not those that were loaded")
            known = model.network.format.units
            if known < len(classes):
                model = growth.with_names(model, levels, classes, taught)
                model = growth.with_exemplars(model, levels[known:], classes[known:])
            if growth.has_unnamed(model):
                progress.note("Some classes have no names: --data gives the table that was taught")
        else:
            design = Design(model.network, engine)
            for name, store in design.setup.stores.items():
                if not np.array_equal(self._driver.words(design, name), store.words):
                    raise MismatchError(f"{self.name}: its {name} are not those that were loaded")
        if output is not None:
            self._save_model(model, Path(output), force=force)
        return as_model(model)

    def _save_model(self, model: Model, output: Path, *, force: bool) -> None:
        """Write `model`, which was read back, and clear the device's unsaved flag."""
        if not force and (saved_model := learnt_units.read_learnt_model(output)) is not None:
            learnt_units.require_units_kept(output, saved_model, model)
        is_unsaved = self.info().unsaved
        outputs.write_model(model, output, force=force)
        if is_unsaved and output.is_file():
            self._driver.write([port.RESUME])

    def learn(
        self,
        model: ModelLike,
        data: DataLike,
        y: Any = None,
        *,
        output: PathLike | None = None,
        empty: bool = False,
        label: str | None = None,
        force: bool = False,
    ) -> Model:
        """Teach it each sample in order, as `NOSDIC.partial_fit` would, and read the model back.

        With `empty`, it starts from no units. If its memory fills, `output` is still written, and
        MemoryFullError has the model. `output` and `force` are as in `download`, and are checked
        before anything is taught, as is that no samples clip into another class's values.
        """
        if output is not None:
            outputs.require_model_replaceable(output, force=force, inputs=[data])
        model, capacity = as_model(model), self._driver.engine.format
        growth.exemplars(model)
        samples, labels = as_labelled(model, data, y, label)
        model = growth.emptied(model) if empty else model
        named, levels = growth.with_classes(model, labels), model.levels(samples)
        if named is not model and growth.has_unnamed(model):
            raise InputError(
                "the model has classes with no names, which these new labels may be: download the "
                "model that was first loaded again, with --data"
            )
        if (count := len(named.labels)) > capacity.classes:
            raise InputError(
                f"with {str(named.labels[-1])!r} there would be {count:,} classes, and the device "
                f"holds {capacity.classes:,}: build it with --spare-classes"
            )
        rows = select_learnable_rows(named, samples, labels)
        samples, labels, levels = samples[rows], labels[rows], levels[rows]
        if output is not None and not force:
            saved_model = learnt_units.read_learnt_model(Path(output))
            if saved_model is not None:
                expected_model, _ = growth.taught(named, samples, labels, capacity.units)
                learnt_units.require_units_kept(Path(output), saved_model, expected_model)
        if empty:
            self.upload(model)
        self._require_holding(model)
        self._checked, full = None, None
        try:
            self._driver.teach(self._pad_features(model, levels), named.class_indices(labels))
        except Refusal as refusal:
            if refusal.status != Status.FULL:
                raise
            full = int(rows[refusal.index])
        except DeviceError as error:
            raise DeviceError(
                f"{error}; while it has power, download recovers what it learnt"
            ) from error
        grown = self.download(named)
        if output is not None:
            self._save_model(grown, Path(output), force=force)
        if full is not None:
            raise MemoryFullError(
                f"{self.name}: all {capacity.units:,} units were in use at sample {full + 1:,}; "
                "what came before it is learnt and read back; build with --spare-units for more",
                full,
                grown,
            )
        return grown
