"""NNIN as a scikit-learn classifier."""

from typing import Any

from sklearn.utils.validation import (
    check_is_fitted,
)

from nearfab.errors import InputError, require_choice
from nearfab.golden import (
    PRODUCTS,
    FloatNnin,
    Nnin,
)
from nearfab.golden.nnin_float import PaperWeights
from nearfab.table_classifier import TableClassifier
from nearfab.training.nnin import NninTrainer
from nearfab.training.trainer import Trainer

_WIRED_OPTIONS = (("log", "identity"), ("min", "identity"))  # the default, and what it becomes


class NNIN(TableClassifier):
    """Sigma-pi units, a product unit for each class, and the class with the smallest output.

    `units` (over all classes) and `bits` are chosen on held-out rows unless given, within `board`
    and `rate` (samples a second on it). `product` is "log", "direct" or "min". `output_layer` is
    "identity" or "trained". `finder` is "tree", "decrement" or "stepped", with the same answers.
    `arch` is "engine", or "wired" within `max_luts`. The rest are as for NOSDIC.
    """

    network = Nnin.name
    power = 2

    def __init__(
        self,
        *,
        units: int | None = None,
        bits: int | None = None,
        product: str = "log",
        output_layer: str = "identity",
        finder: str = "tree",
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
        self.product = product
        self.output_layer = output_layer
        self.finder = finder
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
        require_choice("product", self.product, PRODUCTS)
        if self.arch == "wired" and (self.product, self.output_layer) not in _WIRED_OPTIONS:
            raise InputError("a wired NNIN uses Min for the product, and has no output layer")
        return NninTrainer(self.product, self.output_layer, self.finder, self.reject is not None)

    def paper_weights(self) -> PaperWeights:
        """The paper's w1, w2, theta, Pw and Ptheta, of the network before it was rounded."""
        check_is_fitted(self)
        if not isinstance(self.model_.reference, FloatNnin):
            raise InputError("a wired NNIN's terms are capped: see model_.network.terms")
        if self.model_.reference.warp:
            raise InputError(
                "the scaling is piecewise linear, so no such weights hold for raw values: "
                "model_.reference.paper_weights() is for model_.reference.warp.apply(X)"
            )
        return self.model_.reference.paper_weights()
