"""The chip as the host sees it: bytes on the UART's pins, in the compiled simulator."""

import os
import random
import threading
from dataclasses import replace

import networks
import numpy as np
import pytest
import serial
from checks import ROOT
from wires import FAULTS, CutWire, NoisyWire, SlowWire, Wire

import nearfab
from nearfab import Device, DeviceError
from nearfab.boards import session, verify, virtual
from nearfab.boards.driver import Driver, link_cycles
from nearfab.golden import growth
from nearfab.golden.protocol import END, Command, Reply, Request, Status, escaped

MODEL = networks.model(networks.nosdic(7, 11, 5))
DESIGN = replace(networks.design(MODEL.network, 3, 2, (9, 2)), fingerprint=MODEL.fingerprint())
ROWS = networks.levels(MODEL.network, 600)


@pytest.fixture
def chip():
    return virtual.chip(DESIGN)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(session, "_PATIENCE_SECONDS", 0.3)


def driver_of(port):
    return Driver(session.Session(port, "chip", bauds=()))


def replies(chip, frame):
    chip.write(frame)
    return [Reply.parse(each) for each in b"".join(iter(chip.read, b"")).split(END)[:-1]]


def test_the_frame_in_the_manual(chip):
    replies(chip, Request(Command.OPEN).framed(0)[0])
    frame, _ = Request(Command.READ).framed(0)
    manual = (ROOT / "docs" / "protocol.md").read_text()
    assert f"request  {frame.hex(' ')}\n" in manual
    chip.write(frame)
    reply = b"".join(iter(chip.read, b""))
    assert f"reply    {reply.hex(' ')}\n" in manual


def test_each_status(chip):
    def status(request, sequence, spoil=lambda frame: frame):
        (reply,) = replies(chip, spoil(request.framed(sequence)[0]))
        return reply.status, reply.sequence

    read, lesson = Request(Command.READ), Request(Command.LEARN, 4, 5, bytes(5))
    assert status(read, 0) == (Status.NOT_OPEN, 0)
    assert status(Request(Command.OPEN), 77) == (Status.DONE, 0)
    assert status(read, 1) == (Status.OUT_OF_TURN, 0)
    assert status(read, 0) == (Status.DONE, 1)
    assert status(Request(9), 1) == (Status.UNSUPPORTED, 1)
    assert status(read, 1, lambda frame: frame[:-3] + END) == (Status.DAMAGED, 1)
    assert status(lesson, 1) == (Status.REFUSED, 1)  # it has classes 0 to 4
    assert status(lesson._replace(items=3, operand=4, payload=bytes(4)), 1) == (Status.REFUSED, 1)
    assert status(lesson._replace(operand=4), 1) == (Status.DONE, 2)


def test_a_payload_under_another_header_is_damaged(chip):
    replies(chip, Request(Command.OPEN).framed(0)[0])
    mine, other = (Request(Command.CLASSIFY, 4, 0, bytes([n] * 5)) for n in (1, 2))
    tail = len(escaped(other.payload + other.framed(1)[1])) + 1
    (reply,) = replies(chip, mine.framed(0)[0][:-tail] + other.framed(1)[0][-tail:])
    assert reply.status == Status.DAMAGED


@pytest.mark.parametrize(
    ("bit_cycles", "error"), [(8, -0.02), (8, 0.02), (10.45, -0.02), (10.45, 0.02)]
)
def test_a_host_whose_baud_rate_is_a_little_out(bit_cycles, error):
    driver = driver_of(virtual.chip(DESIGN, bit_cycles, host_error=error))
    assert np.array_equal(driver.classify(ROWS), MODEL.network.classify(ROWS))
    assert driver.session.retries == 0


# Each is a core, and another network that fits it.
CORES = {
    "nosdic with wide labels": lambda: (
        networks.design(networks.nosdic(3, 5, 9, finder="stepped"), 2, 3, (4, 300)),
        networks.nosdic(2, 9, 4, classes=7, seed=1),
    ),
    "nosdic with shared reads": lambda: (
        networks.design(networks.nosdic(5, 9, 4), 1, 2, (3, 0), sample_lanes=3),
        networks.nosdic(4, 11, 3, seed=1),
    ),
    "nnin": lambda: (
        networks.design(networks.nnin(6, 10, 4, 4, output_layer="trained"), 2, 4, (2, 1)),
        networks.nnin(5, 5, 4, 3, output_layer="trained", seed=1),
    ),
    "honn": lambda: (
        networks.honn_design(networks.honn(12, classes=5, levels=4), 2, 2),
        networks.honn(9, classes=2, levels=4, bits=5, seed=1),
    ),
    "wired": lambda: (networks.wired_design(networks.sparse(12, 11)), None),
}


@pytest.mark.parametrize("name", CORES)
def test_each_core_classifies_and_takes_another_model(name):
    design, other = CORES[name]()
    verify.exercise(chip := virtual.chip(design), design)
    driver = driver_of(chip)
    assert driver.description.format == design.shape.format
    if other is None:
        with pytest.raises(nearfab.InputError, match="wired, so its weights are constants"):
            driver.load(design.network, 0)
        return
    rows = other.made_up_samples(40, np.random.default_rng(0))
    other = networks.with_threshold(other, rows)
    driver.load(other, 1234)
    assert np.array_equal(driver.classify(rows), other.classify(rows))
    assert (driver.registers()["model"], driver.session.retries, chip.led) == (1234, 0, True)


@pytest.mark.parametrize(("features", "bits", "lanes"), [(7, 5, 2), (2, 3, 1), (40, 8, 8)])
def test_the_wire_stays_full(features, bits, lanes):
    network = networks.nosdic(features, 11, bits)
    design, rows = (
        networks.design(network, 3, lanes, (9, 2)),
        networks.levels(network, 20_000 // features),
    )
    driver = driver_of(chip := virtual.chip(design))
    start = chip.clocks
    assert np.array_equal(driver.classify(rows), network.classify(rows))
    each = (chip.clocks - start) / len(rows)
    payload_bits = max(features * bits, sum(design.shape.format.result_bits.values()))
    assert payload_bits / 8 * chip.byte_cycles / each > 0.8
    assert link_cycles(design, 8) == pytest.approx(each, rel=0.1)
    assert driver.session.retries == 0


def test_a_slow_core_is_not_flooded():
    network = networks.nosdic(8, 6, 8, finder="decrement")
    rows = networks.levels(network, 300)
    rows[100:] = END[0]  # each of which is two bytes on the wire
    driver = driver_of(virtual.chip(networks.design(network, 2, 1)))
    assert np.array_equal(driver.classify(rows), network.classify(rows))
    assert driver.session.retries == 0


def test_a_virtual_board_may_take_many_seconds_over_one_frame(chip, monkeypatch):
    monkeypatch.setattr(session, "time", wire := SlowWire(chip, hz=4_000))
    assert np.array_equal(Device(wire).classify(MODEL, ROWS[:90]), MODEL.classify(ROWS[:90]))


def test_a_slow_simulation_is_not_taken_for_a_fault(chip, monkeypatch):
    monkeypatch.setattr(session, "time", SlowWire(chip, hz=100))
    driver = driver_of(chip)
    assert np.array_equal(driver.classify(ROWS), MODEL.classify(ROWS))
    assert driver.session.retries == 0


@pytest.mark.parametrize("count", [600, pytest.param(10_000, marks=pytest.mark.full)])
def test_faults_on_the_wire_give_no_wrong_answer(chip, count):
    wire, dice = NoisyWire(chip, 150, seed=count), random.Random(count)
    device, model = Device(wire), MODEL
    while wire.faults.total() < count:
        # Now and then the frames are long ones, and many are in flight.
        long = dice.random() < 0.03
        wire.gap = 2_000 if long else 150
        rows = ROWS[dice.sample(range(len(ROWS)), 500 if long else dice.randrange(1, 6))]
        assert np.array_equal(device.classify(model, rows), model.classify(rows))
        if model.network.format.units > 14:
            device.upload(model := growth.emptied(MODEL), discard=True)
        # Unrelated to distance, but one label for each row, as `learn` refuses a contradiction.
        labels = rows[:5].sum(axis=1).astype(int) % 3
        expected, _ = growth.taught(model, rows[:5], labels, 20)
        model = device.learn(model, rows[:5], labels)
        assert model.fingerprint() == expected.fingerprint()
    assert len(wire.faults) == 2 * len(FAULTS)
    assert device.retries > count / 4


@pytest.mark.parametrize("length", range(20, 320, 37))
def test_a_host_that_dies_leaves_the_next_a_sound_device(chip, length):
    with pytest.raises(DeviceError, match="unplugged"):
        Device(CutWire(chip, length)).classify(MODEL, ROWS)
    assert np.array_equal(Device(Wire(chip)).classify(MODEL, ROWS[:9]), MODEL.classify(ROWS[:9]))


@pytest.mark.parametrize("length", [110, 150, 200, 300, 360])
def test_a_reload_cut_off_gives_no_answers_until_the_next(chip, length):
    other = networks.model(networks.nosdic(7, 20, 5, seed=1))
    with pytest.raises(DeviceError, match="unplugged"):
        Device(CutWire(chip, length)).upload(other)
    device = Device(Wire(chip))
    assert (device.info().loaded, chip.led) == (False, False)
    for model in (MODEL, other):
        with pytest.raises(DeviceError, match="reload was cut off"):
            device.classify(model, ROWS[:2])
    with pytest.raises(DeviceError, match="no answer for sample 1"):
        driver_of(chip).classify(ROWS[:2])
    device.upload(other)
    assert np.array_equal(device.classify(other, ROWS[:50]), other.classify(ROWS[:50]))


def test_an_interrupted_call_does_not_spoil_the_next(chip, monkeypatch):
    device = Device(wire := Wire(chip))
    device.classify(MODEL, ROWS[:1])
    with monkeypatch.context() as patch:
        patch.setattr(wire, "read", lambda size: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            device.classify(MODEL, ROWS)
    assert np.array_equal(device.classify(MODEL, ROWS[::-1]), MODEL.classify(ROWS[::-1]))


def test_a_reset_is_noticed_and_keeps_what_was_learnt(chip):
    device = Device(Wire(chip))
    grown = device.learn(MODEL, ROWS[:6], [0, 1, 2] * 2)
    chip.reset()
    with pytest.raises(DeviceError, match="was reset"):
        device.classify(grown, ROWS)
    assert np.array_equal(Device(Wire(chip)).classify(grown, ROWS), grown.classify(ROWS))


def test_a_hopeless_wire_is_given_up_on(chip):
    device = Device(wire := NoisyWire(chip, 10**9, seed=0))
    device.classify(MODEL, ROWS[:1])
    wire.gap = 40
    with pytest.raises(DeviceError, match="too noisy"):
        device.classify(MODEL, ROWS)


@pytest.mark.parametrize("babbles", [False, True])
def test_a_port_with_no_device_on_it(babbles, impatient):
    near, far = os.openpty()
    stop = threading.Event()

    def babble():
        while babbles and not stop.wait(0.01):
            os.write(near, b"$GPGGA,123519,4807.038,N\r\n")

    (talker := threading.Thread(target=babble)).start()
    try:
        with pytest.raises(DeviceError, match="no answer"):
            Device(os.ttyname(far) if babbles else serial.Serial(os.ttyname(far)))
    finally:
        stop.set()
        talker.join()
        os.close(near)
        os.close(far)
