"""The inner loops of the search over sparse units. Arrays run by unit, class or feature, then row.

The loss is the cross-entropy of softmax(-beta * each class's least total) against a teacher's
chances. As one unit's total varies, each row's loss is a curve; summed by a feature's level, those
curves give the loss of any table for that feature, with any nearby threshold, in 16 look-ups.
`leads` are factors on the visited class's power, for the ties that it would win or lose.
"""

from typing import Any

import numpy as np

from nearfab.golden.arithmetic import Floats, Ints
from nearfab.training.optimiser import compiled
from nearfab.training.vectors import LEVELS, add_wide, least_sum

LARGEST_TERM = 8
STRIDE = 32
VETO = 15
"""How a veto is held in a table, and in four bits."""
VETO_TOTAL = 64
_BELOW, _MOVES = 4, 8  # a threshold moves by -4 to 3 with each table
_WINDOW = LARGEST_TERM + _MOVES
_PHASES = 8  # a rival's distance is taken to so many parts of a step
_FAINT = 0.01  # a chance under this is not worth a row's visit


@compiled
def unit_totals(levels: Ints, tables: Ints, threshold: int, totals: Ints, rests: Ints) -> None:
    """One unit's totals, and the same without each row's largest term."""
    totals[:], rests[:] = threshold, 0
    for feature in range(len(tables)):
        packed = np.uint64(0)
        for level in range(tables.shape[1]):
            packed |= np.uint64(tables[feature, level]) << np.uint64(4 * level)
        if packed:
            column = levels[feature]
            for row in range(len(totals)):
                term = np.int16((packed >> np.uint64(4 * column[row])) & np.uint64(15))
                term = np.int16(VETO_TOTAL) if term == VETO else term
                totals[row] = min(totals[row] + term, 1000)
                rests[row] = max(rests[row], term)
    for row in range(len(totals)):
        rests[row] = totals[row] - rests[row]


@compiled
def loss_curves(
    rests: Ints,
    mates: Ints,
    least: Ints,
    leads: Floats,
    everyone: Floats,
    chances: Floats,
    weights: Floats,
    beta: float,
    top: int,
    curves: Floats,
) -> Ints:
    """The rows that a unit could sway, and for each its loss by the unit's total.

    `mates` is the least total of the class's other units, from which on a curve is 0.
    """
    powers = np.exp(-beta * np.arange(top + 1))
    gaps = np.arange(-2 * top, 2 * top + 1) - np.arange(_PHASES).reshape(-1, 1) / _PHASES
    softplus = np.logaddexp(0, -beta * gaps).astype(np.float32)
    rows, count = np.empty(len(rests), np.int32), 0
    for row in range(len(rests)):
        reach, mate = max(rests[row] - _BELOW, 0), mates[row]
        if reach >= mate:
            continue
        rivals = max(everyone[row] / leads[row] - powers[least[row]], powers[top])
        if chances[row] < _FAINT and powers[reach] < _FAINT * rivals:
            continue
        place = min(max(int((top - np.log(rivals) / beta) * _PHASES + 0.5), 0), 2 * top * _PHASES)
        bends = softplus[place % _PHASES, 3 * top - place // _PHASES :]
        curve, slope, weight = curves[count], np.float32(beta * chances[row]), weights[row]
        curve[:] = 0
        for total in range(mate):
            curve[_BELOW + total] = weight * (slope * (total - mate) + bends[total] - bends[mate])
        rows[count] = row
        count += 1
    return rows[:count]


def curve_length(top: int) -> int:
    return top + _BELOW + _WINDOW


@compiled
def _values(table: Ints) -> Ints:
    return np.where(table == VETO, VETO_TOTAL, table)


@compiled
def improve_unit(
    levels: Ints,
    rows: Ints,
    totals: Ints,
    curves: Floats,
    features: Ints,
    choices: Ints,
    threshold: int,
    menu: Any,
    uses: Ints,
    prices: tuple[float, float, float],
    top: int,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Choose each of `features` a table in turn. Returns the threshold and the unit's loss.

    `prices` are the loss that one LUT is worth, the noise in LUTs, and a threshold's 1 in LUTs.
    """
    tables, luts, costs, starts = menu
    price, noise, one_cost = prices
    sums, loss = totals[rows].astype(np.int32), 0.0
    column = np.empty(len(rows), np.uint8)
    # A veto's places stay 0, since its rows are then at 0 whatever the threshold.
    by_level = np.zeros((LEVELS, STRIDE), np.float32)
    losses, extra = np.empty(_MOVES, np.float32), np.empty(_MOVES, np.float32)
    length = curves.shape[1]
    for feature in features:
        old = choices[feature]
        by_level[:] = 0
        present, source = _values(tables[old]), levels[feature]
        for at in range(len(rows)):
            level = source[np.uint32(rows[at])]
            column[at] = level
            base = min(sums[at] - present[level], top + _BELOW)
            add_wide(by_level, STRIDE * np.int64(level), curves, at * length + base)
        for lut in luts[old]:
            uses[feature, lut] -= 1
        for move in range(_MOVES):
            moved, ones = threshold + move - _BELOW, 0
            for bit in range(8):
                ones += moved >> bit & 1
            extra[move] = price * one_cost * ones if 0 <= moved < top else 1e30

        best, best_score, best_move = old, 1e29, _BELOW
        for place in range(-1, len(tables)):
            # The present table goes first, so that few others get past this bound.
            candidate = old if place < 0 else place
            bound = least_sum(by_level, starts, candidate) + price * (costs[candidate] - 6 * noise)
            if bound > best_score or place == old:
                continue
            losses[:] = extra
            for level in range(tables.shape[1]):
                for move in range(_MOVES):
                    losses[move] += by_level[level, starts[candidate, level] % STRIDE + move]
            lowest, cost = losses.min(), costs[candidate]
            for lut in luts[candidate]:
                cost += lut > 0 and uses[feature, lut] == 0
            if noise:
                cost += noise * np.log(-np.log(rng.random()))
            score = lowest + price * cost
            if score < best_score:
                best, best_score, best_move = candidate, score, int(np.argmin(losses))
                loss = lowest - extra[best_move]
        for lut in luts[best]:
            uses[feature, lut] += 1
        if best != old or best_move != _BELOW:
            change = _values(tables[best]) - present + best_move - _BELOW
            for at in range(len(rows)):
                sums[at] += change[column[at]]
            choices[feature], threshold = best, threshold + best_move - _BELOW
    return threshold, loss


@compiled
def loss_change(
    totals: Ints,
    mates: Ints,
    least: Ints,
    leads: Floats,
    everyone: Floats,
    chances: Floats,
    weights: Floats,
    beta: float,
    top: int,
    apply: bool,
) -> float:
    """What the loss gains, over all rows, if a unit has these totals. `apply` makes it so."""
    powers, change = np.exp(-beta * np.arange(top + 1)), 0.0
    for row in range(len(totals)):
        new, old = min(totals[row], mates[row]), least[row]
        if new != old:
            lead = leads[row]
            after = lead * (max(everyone[row] / lead - powers[old], powers[top]) + powers[new])
            if apply:
                least[row], everyone[row] = new, after
            else:
                ratio = after / everyone[row]
                logarithm = ratio - 1 if abs(ratio - 1) < 1e-2 else np.log(ratio)
                change += weights[row] * (beta * chances[row] * (new - old) + logarithm)
    return change
