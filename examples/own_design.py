"""Two of nearfab's components in an Amaranth design of your own: a matcher with live templates.

python examples/own_design.py
"""

import numpy as np
from amaranth import Cat, Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from nearfab import golden, hdl

BITS, PIXELS, TEMPLATES = 8, 9, 4
PATCH = data.ArrayLayout(BITS, PIXELS)
MATCH = data.StructLayout({"template": range(TEMPLATES), "distance": range(PIXELS << BITS)})


class Matcher(wiring.Component):
    """For a patch on every clock, the nearest of `templates`, which may change at any time."""

    templates: In(data.ArrayLayout(PATCH, TEMPLATES))
    patches: In(stream.Signature(PATCH))
    matches: Out(stream.Signature(MATCH))

    def elaborate(self, platform):
        m = Module()
        lane = golden.DifferenceLane(bits=BITS)
        sums = golden.AccumulatorShape(
            lane=lane, features=PIXELS, unit_lanes=TEMPLATES, feature_lanes=PIXELS
        )
        search = golden.FinderShape(
            count=TEMPLATES, max_total=PIXELS * lane.max_term, label_bits=TEMPLATES.bit_length()
        )
        m.submodules.distances = distances = hdl.Accumulator(sums)
        m.submodules.finder = finder = hdl.ComparatorTree(search)

        links = (self.patches, distances.i), (distances.o, finder.i), (finder.o, self.matches)
        for source, sink in links:
            m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
        m.d.comb += [
            distances.i.payload.features.eq(self.patches.payload),
            distances.i.payload.weights.eq(self.templates),
            distances.i.payload.last.eq(1),
            self.matches.payload.eq(Cat(finder.o.payload.best.index, finder.o.payload.best.total)),
        ]
        for at, total in enumerate(distances.o.payload.totals):
            m.d.comb += [finder.i.payload.totals[at].eq(total), finder.i.payload.labels[at].eq(at)]
        return m


def simulate(templates, patches):
    matcher, found = Matcher(), []

    async def send(ctx):
        ctx.set(matcher.templates, templates.tolist())
        for patch in patches.tolist():
            ctx.set(matcher.patches.payload, patch)
            ctx.set(matcher.patches.valid, 1)
            await ctx.tick().until(matcher.patches.ready)
        ctx.set(matcher.patches.valid, 0)

    async def receive(ctx):
        ctx.set(matcher.matches.ready, 1)
        for _ in patches:
            (match,) = await ctx.tick().sample(matcher.matches.payload).until(matcher.matches.valid)
            found.append((match.template, match.distance))

    simulator = Simulator(matcher)
    simulator.add_clock(1e-8)
    simulator.add_testbench(send)
    simulator.add_testbench(receive)
    simulator.run()
    return np.array(found)


def main():
    rng = np.random.default_rng(0)
    templates, patches = (rng.integers(1 << BITS, size=(n, PIXELS)) for n in (TEMPLATES, 200))
    distances = np.abs(patches[:, None] - templates).sum(axis=2)
    expected = np.column_stack([distances.argmin(axis=1), distances.min(axis=1)])
    wrong = np.count_nonzero((simulate(templates, patches) != expected).any(axis=1))
    print(f"The matcher differs from NumPy on {wrong} of {len(patches)} patches")
    raise SystemExit(bool(wrong))


if __name__ == "__main__":
    main()
