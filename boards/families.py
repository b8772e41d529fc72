"""The families of chips: how each is built for, and what its logic and memory are like."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from nearfab.boards.pll import Pll, ecp5_plls, gowin_plls, ice40_plls


@dataclass(frozen=True, kw_only=True, eq=False)
class Family:
    name: str
    synthesis: str
    nextpnr: str
    constraints: str
    """The suffix of the pin file."""
    nextpnr_options: tuple[str, ...]
    """Those that read `pins`, and steer its search."""
    output_option: str
    """The one that writes what the packer reads."""
    packer: tuple[str, ...]
    """The command, less its last word, the bitstream."""
    bitstream: str
    cell_names: Mapping[str, tuple[str, ...]]
    """What nextpnr calls `luts`, `brams`, `dsps` and `sprams`."""
    flip_flop_prefix: str
    lut: tuple[str, str, str, tuple[str, ...]]
    """A LUT's cell, the parameter that holds its table, its output and its inputs."""
    primitives: str | None
    """Its `Primitives`, as `module:name`, so that Amaranth is loaded only for a build."""
    plls: Callable[[float], list[Pll]]
    max_hz: float
    """No clock is tried above this, for the sake of its block RAM and multipliers."""
    spram_hz: float = 0
    dsp_hz: float = math.inf
    infers_dsps: bool = False
    """Whether `synthesis` puts every product in a DSP block. Else only its `primitives` do."""
    cell_models: str
    """The Yosys command that reads its cells' behaviour."""
    models_ram: bool
    """Whether that covers block RAM."""
    ram_shapes: tuple[tuple[int, int], ...]
    """The widths and depths that one block RAM can take."""
    bit_enables_at: int | None
    """The width at which each bit has a write enable. Else each nine have one."""
    deepest_logic_ram: int
    """Yosys can build a written memory up to this deep from logic cells."""
    least_block_rom: int
    """It builds a table of fewer bits from logic cells."""
    logic_ram_cells: float
    """For each bit of 16 words, where LUTs can be RAM."""
    luts_a_byte: float
    """To write one byte of a store."""
    cells_each: tuple[float, float, float, float]
    """The cells for each of the first four fields of `Parts`, fitted to synthesis."""
    fixed_cells: float = 0
    """What that fit adds to every design."""
    flip_cells: float
    """For each bit that is chosen or inverted after an adder."""
    comparing_luts: float
    """For each bit of a comparison, beside its carries."""
    own_adders: bool = False
    """Whether its `primitives` have one."""
    flip_flops_a_cell: float = 1
    fill: float = 0.85
    """The share of its cells past which an engine routes slowly, or not at all."""
    most_cells: float = math.inf
    """A larger chip counts as one of so many cells, as nextpnr may never finish routing more."""
    path_ns: float
    """The usual longest path of an engine, less its carry chain."""
    carry_ns: float
    spread_ns: float
    """For the root of a design's cells."""
    lut_ns: float
    """One more level of logic, with its routing."""
    wired_options: str
    """Added to `synthesis` for a wired core."""
    wired_cells: float
    """For each LUT of its area."""
    wired_path_ns: float
    free_flip_flops: bool
    """Whether a flip-flop can be used without its LUT."""


_FOR_TIMING = ("--placer-heap-timingweight", "30", "--placer-heap-critexp", "4")

ICE40_UP = Family(
    name="iCE40 UltraPlus",
    synthesis="scratchpad -set abc9.W 2000; synth_ice40 -device u -dffe_min_ce_use 4",
    nextpnr="nextpnr-ice40",
    constraints="pcf",
    nextpnr_options=("--pcf", "pins", *_FOR_TIMING),
    output_option="--asc",
    packer=("icepack", "routed"),
    bitstream="nearfab.bin",
    cell_names={
        "luts": ("ICESTORM_LC",),
        "brams": ("ICESTORM_RAM",),
        "dsps": ("ICESTORM_DSP",),
        "sprams": ("ICESTORM_SPRAM",),
    },
    flip_flop_prefix="SB_DFF",
    lut=("SB_LUT4", "LUT_INIT", "O", ("I0", "I1", "I2", "I3")),
    primitives="nearfab.boards.primitives:ICE40",
    plls=ice40_plls,
    max_hz=150e6,
    spram_hz=70e6,
    dsp_hz=50e6,
    cell_models="read_verilog -overwrite -defer -DNO_ICE40_DEFAULT_ASSIGNMENTS +/ice40/cells_sim.v",
    models_ram=True,
    ram_shapes=((16, 256), (8, 512), (4, 1024), (2, 2048)),
    bit_enables_at=16,
    deepest_logic_ram=4,
    least_block_rom=1024,
    comparing_luts=0.5,
    logic_ram_cells=0,
    luts_a_byte=3,
    cells_each=(1.06, 0.85, 1.08, 0.3),
    flip_cells=0,
    path_ns=10.5,
    carry_ns=0.2,
    spread_ns=0.028,
    lut_ns=3.6,
    # The router does not finish on packed adders, where one net feeds both sides of a carry.
    wired_options=" -nocarry",
    wired_cells=1.45,
    wired_path_ns=19,
    free_flip_flops=False,
)

ICE40_HX = replace(
    ICE40_UP,
    name="iCE40 HX",
    synthesis="scratchpad -set abc9.W 800; synth_ice40 -device hx -dffe_min_ce_use 4",
    cell_names={**ICE40_UP.cell_names, "dsps": (), "sprams": ()},
    max_hz=275e6,
    path_ns=5.9,
    carry_ns=0.1,
    spread_ns=0.014,
    lut_ns=1.4,
    wired_path_ns=8,
)

ECP5 = Family(
    name="ECP5",
    synthesis="synth_ecp5 -nowidelut",
    nextpnr="nextpnr-ecp5",
    constraints="lpf",
    nextpnr_options=("--lpf", "pins", *_FOR_TIMING),
    output_option="--textcfg",
    packer=("ecppack", "--compress", "routed"),
    bitstream="nearfab.bit",
    cell_names={
        "luts": ("TRELLIS_COMB",),
        "brams": ("DP16KD",),
        "dsps": ("MULT18X18D",),
        "sprams": (),
    },
    flip_flop_prefix="TRELLIS_FF",
    lut=("LUT4", "INIT", "Z", ("A", "B", "C", "D")),
    primitives="nearfab.boards.primitives:ECP5",
    plls=ecp5_plls,
    max_hz=185e6,
    cell_models="read_verilog -overwrite -defer +/lattice/cells_sim_ecp5.v",
    models_ram=False,
    ram_shapes=((36, 512), (18, 1024), (9, 2048), (4, 4096), (2, 8192), (1, 16384)),
    bit_enables_at=None,
    deepest_logic_ram=64,
    least_block_rom=2048,
    comparing_luts=0,
    logic_ram_cells=1.5,
    luts_a_byte=1.5,
    cells_each=(1.0, 0.06, 1.1, 0.8),
    fixed_cells=-300,
    flip_cells=0,
    own_adders=True,
    fill=0.75,
    most_cells=44_000,
    infers_dsps=True,
    path_ns=6.2,
    carry_ns=0.03,
    spread_ns=0.015,
    lut_ns=1.3,
    wired_options="",
    wired_cells=1.16,
    wired_path_ns=6.2,
    free_flip_flops=True,
)


GOWIN = replace(
    ECP5,
    name="Gowin GW1N",
    # nextpnr does not time its multipliers.
    synthesis="synth_gowin -nowidelut -nodsp",
    nextpnr="nextpnr-himbaechel-gowin",
    constraints="cst",
    nextpnr_options=("--vopt", "cst=pins"),
    output_option="--write",
    packer=("gowin_pack", "-d", "GW1N-9C", "routed", "-o"),
    bitstream="nearfab.fs",
    cell_names={"luts": ("LUT4", "ALU"), "brams": ("BSRAM",), "dsps": (), "sprams": ()},
    flip_flop_prefix="DFF",
    lut=("LUT4", "INIT", "F", ("I0", "I1", "I2", "I3")),
    primitives=None,
    plls=gowin_plls,
    max_hz=170e6,
    cell_models="read_verilog -overwrite -defer +/gowin/cells_sim.v",
    cells_each=(1.02, 0.1, 1.41, 3.96),
    fixed_cells=-170,
    flip_cells=1.9,
    comparing_luts=2,
    own_adders=False,
    infers_dsps=False,
    flip_flops_a_cell=0.75,
    path_ns=7.0,
    carry_ns=0.04,
    spread_ns=0.015,
    lut_ns=1.0,
    wired_cells=1.4,
    wired_path_ns=8,
)
