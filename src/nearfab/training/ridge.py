"""Kernel ridge regression on one-hot labels, as a teacher for small tables."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import log_softmax, softmax
from sklearn.metrics.pairwise import rbf_kernel

from nearfab.golden.arithmetic import Floats, row_chunks
from nearfab.training.frame import Frame
from nearfab.training.trainer import Rows

MOST_ROWS = 3_000
_RIDGE = 0.02
_GAMMAS = (0.25, 1, 4)  # over the total variance
_GAINS = (4, 6, 9, 13, 20)


@dataclass(frozen=True)
class Ridge:
    """`loss` and `accuracy` are with each row left out in turn, which has a closed form."""

    frame: Frame
    centres: Floats
    gamma: float
    weights: Floats
    loss: float
    accuracy: float

    @classmethod
    def fit(cls, rows: Rows, frame: Frame) -> Ridge:
        centres, targets = frame.apply(rows.samples), np.eye(rows.labels.max() + 1)[rows.labels]
        tried = []
        for gamma in np.divide(_GAMMAS, centres.var(axis=0).sum() or 1):
            kernel = rbf_kernel(centres.astype(float), gamma=gamma) + _RIDGE * np.eye(len(centres))
            inverse = scipy.linalg.inv(kernel, overwrite_a=True)
            weights = inverse @ targets
            left_out = targets - weights / inverse.diagonal()[:, None]
            accuracy = float(np.mean(left_out.argmax(axis=1) == rows.labels))
            for gain in _GAINS:
                loss = -float((log_softmax(gain * left_out, axis=1) * targets).sum())
                tried.append(
                    cls(frame, centres, gamma, (gain * weights).astype("f4"), loss, accuracy)
                )
        return min(tried, key=lambda each: each.loss)

    def chances(self, samples: Floats) -> Floats:
        logits = [
            rbf_kernel(self.frame.apply(samples[rows]), self.centres, gamma=self.gamma)
            @ self.weights
            for rows in row_chunks(len(samples), len(self.centres) // 16 + 1)
        ]
        return np.asarray(softmax(np.vstack(logits), axis=1))
