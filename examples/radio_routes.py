"""NOSDIC's own application: which route a phone is on, from a trace of quantised signal levels.

python examples/radio_routes.py [--routes N]

The paper's measurements are not public, so the town, the stations and the fading are simulated, and
these errors cannot be set beside its own.
"""

import argparse

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

import nearfab

TOWN_M, CELL_M = 2_000, 10
STATIONS = np.array([[300, 400], [1_700, 600], [900, 1_700]])
ROUTE_M, STOPS = 400, 8
SHADOW_DB, SHADOW_M = 6, 50  # that of buildings, the same on every drive, and how far it reaches
FADING_DB, SLIP_M = 4, 25  # new on each drive: what averaging leaves of fading, and the start
FLOOR_DBM, STEP_DB, LEVELS = -115, 8, 8
TAUGHT, TESTED = 20, 20  # drives along each route


def shadows(rng):
    size = (len(STATIONS), TOWN_M // CELL_M, TOWN_M // CELL_M)
    smooth = gaussian_filter(rng.normal(size=size), (0, *[SHADOW_M / CELL_M] * 2), mode="wrap")
    return SHADOW_DB * smooth / smooth.std()


def drive(start, heading, shadow, rng):
    """Each station's level at each stop."""
    along = np.linspace(0, ROUTE_M, STOPS) + rng.normal(0, SLIP_M)
    places = start + along[:, None] * [np.cos(heading), np.sin(heading)]
    metres = np.maximum(np.linalg.norm(places - STATIONS[:, None], axis=2), 30)
    shade = [map_coordinates(each, places.T / CELL_M, order=1, mode="wrap") for each in shadow]
    dbm = 10 - 35 * np.log10(metres) + shade + rng.normal(0, FADING_DB, metres.shape)
    return np.clip((dbm - FLOOR_DBM) // STEP_DB, 0, LEVELS - 1).astype(int).ravel()


def as_patterns(traces):
    """A level is that many ones, so the Hamming distance is the sum of the levels' differences."""
    return (traces[..., None] > np.arange(LEVELS - 1)).reshape(len(traces), -1).astype(int)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", type=int, default=60)
    count, rng = parser.parse_args().routes, np.random.default_rng(0)
    starts = rng.uniform(ROUTE_M, TOWN_M - ROUTE_M, (count, 2))
    headings, shadow = rng.uniform(0, 2 * np.pi, count), shadows(rng)
    routes = np.tile(np.arange(count), TAUGHT + TESTED)
    traces = np.array([drive(starts[at], headings[at], shadow, rng) for at in routes])
    taught = np.arange(len(routes)) < TAUGHT * count

    print(f"{count} routes, with {TAUGHT} drives along each to learn from and {TESTED} to test")
    for form, rows, bits in (("Integers", traces, 3), ("Binary patterns", as_patterns(traces), 1)):
        grown = nearfab.NOSDIC(rule="grow", bits=bits).fit(rows[taught], routes[taught])
        error = 1 - grown.score(rows[~taught], routes[~taught])
        print(f"\n{form}: {grown.model_.network.format}; {error:.1%} wrong")
        print(f"{'':8}{'Nodes':>8}{'Connections':>13}{'Adders':>9}")
        for name, graph in grown.structures().items():
            print("{:8}{:8,}{:13,}{:9,}".format(name, *graph.size))


if __name__ == "__main__":
    main()
