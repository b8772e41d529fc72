"""NOSDIC's two layers: nodes that hold partial distances, and the exemplars that sum them.

A *pair* is a feature and an exemplar's value for it. Exemplars with pairs in common can share the
sum of those terms.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearfab.golden.arithmetic import Ints


class Size(NamedTuple):
    nodes: int
    connections: int
    adders: int


@dataclass(frozen=True, eq=False)
class SumGraph:
    """Values are numbered: first a term for each of `pairs`, then each of `nodes`.

    A node, and each of `units`, is the sum of the values that it lists, all numbered below it.
    """

    pairs: list[tuple[int, int]]
    nodes: list[list[int]]
    units: list[list[int]]

    @classmethod
    def flat(cls, exemplars: Ints) -> SumGraph:
        """Lippmann's Hamming net, for binary patterns: each exemplar sums all of its own terms."""
        numbers: dict[tuple[int, int], int] = {}
        units = [
            [numbers.setdefault(pair, len(numbers)) for pair in enumerate(exemplar)]
            for exemplar in exemplars.tolist()
        ]
        return cls(list(numbers), [], units)

    @property
    def size(self) -> Size:
        sums = [*self.nodes, *self.units]
        connections = sum(map(len, sums))
        return Size(len(sums), connections, connections - len(sums))

    def totals(self, patterns: Ints, power: int) -> Ints:
        """By pattern and exemplar, worked out through the nodes."""
        values = [
            np.abs(patterns[:, at].astype(np.int64) - value) ** power for at, value in self.pairs
        ]
        for node in self.nodes:
            values.append(np.sum([values[each] for each in node], axis=0))
        return np.column_stack([sum(values[each] for each in unit) for unit in self.units])

    def split(self) -> SumGraph:
        """The paper's growth, as this flat net's exemplars arrive in order.

        Each takes the nodes, or parts of nodes, that save the most connections, and a part is split
        off for the purpose. What is left becomes a new node.
        """
        owners: list[list[int]] = [[] for _ in self.pairs]  # the nodes that hold each pair
        members: list[set[int]] = []
        users: list[list[int]] = []

        def add(pairs: set[int], units: list[int]) -> None:
            for pair in pairs:
                owners[pair].append(len(members))
            members.append(pairs)
            users.append(units)

        for unit, pairs in enumerate(self.units):
            left = set(pairs)
            held = {pair: np.array(owners[pair], int) for pair in left}
            shared = np.bincount(np.concatenate(list(held.values())), minlength=len(members))
            sizes, counts = (np.array(list(map(len, each)), int) for each in (members, users))
            while left and len(shared):
                gains = np.where(shared == sizes, 2 * shared - 1, 2 * (shared - 1 - counts))
                if gains[node := int(gains.argmax())] <= 0:
                    break
                part = members[node] & left
                if part == members[node]:
                    users[node].append(unit)
                else:
                    members[node] -= part
                    for pair in part:
                        owners[pair].remove(node)
                    add(part, [*users[node], unit])
                for pair in part:
                    shared[held[pair]] -= 1
                left -= part
            if left:
                add(left, [unit])
        units: list[list[int]] = [[] for _ in self.units]
        for node, its_users in enumerate(users):
            for unit in its_users:
                units[unit].append(len(self.pairs) + node)
        return SumGraph(self.pairs, [sorted(each) for each in members], units)

    def merged(self) -> SumGraph:
        """Greedy pair merging: the two values that most sums share become a node, while any do."""
        sums = [*self.nodes, *self.units]
        holders: dict[int, int] = defaultdict(int)  # the sums that list each value, as bits
        for place, values in enumerate(sums):
            for value in values:
                holders[value] |= 1 << place
        listed = [set(values) for values in sums]
        queue = [
            (-count, one, other)
            for one, other in {(a, b) for values in sums for a in values for b in values if a < b}
            if (count := (holders[one] & holders[other]).bit_count()) > 1
        ]
        heapq.heapify(queue)
        parts = {
            len(self.pairs) + at: values for at, values in enumerate(listed[: len(self.nodes)])
        }
        while queue:
            stated, one, other = heapq.heappop(queue)
            both = holders[one] & holders[other]
            if (count := both.bit_count()) < -stated:
                if count > 1:
                    heapq.heappush(queue, (-count, one, other))
                continue
            new = len(self.pairs) + len(parts)
            parts[new] = {one, other}
            holders[one], holders[other], holders[new] = (
                holders[one] ^ both,
                holders[other] ^ both,
                both,
            )
            partners: set[int] = set()
            while both:
                holder = listed[both.bit_length() - 1]
                both ^= 1 << both.bit_length() - 1
                holder -= {one, other}
                partners |= holder
                holder.add(new)
            for partner in partners:
                if (count := (holders[partner] & holders[new]).bit_count()) > 1:
                    heapq.heappush(queue, (-count, partner, new))
        return self._ordered(parts, listed[len(self.nodes) :])

    def _ordered(self, parts: dict[int, set[int]], units: list[set[int]]) -> SumGraph:
        numbers = {value: value for value in range(len(self.pairs))}
        nodes: list[list[int]] = []

        def number(value: int) -> int:
            if value not in numbers:
                inputs = sorted(map(number, sorted(parts[value])))
                if len(inputs) > 1:
                    nodes.append(inputs)
                numbers[value] = len(self.pairs) + len(nodes) - 1 if len(inputs) > 1 else inputs[0]
            return numbers[value]

        return SumGraph(self.pairs, nodes, [sorted(map(number, sorted(unit))) for unit in units])
