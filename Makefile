PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: demo test test-full lint icarus icestorm chromium verilator

demo: $(VENV)/installed
	$(BIN)/nearfab demo -o demo

test: $(VENV)/installed-test icarus
	$(BIN)/pytest -n auto -m "not full"

test-full: $(VENV)/installed-test icarus icestorm chromium verilator
	PATH="$(abspath $(VENV))/verilator/only:$$PATH" $(BIN)/pytest -n auto -m full

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo "Install $(PYTHON), or name it: make PYTHON=PATH" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

$(VENV)/installed-test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[test]'
	touch $@ $(VENV)/installed

icarus:
	@if command -v iverilog >/dev/null; then :; \
	elif command -v apt-get >/dev/null; then $(SUDO) apt-get update && $(SUDO) apt-get install -y iverilog; \
	elif command -v brew >/dev/null; then brew install icarus-verilog; \
	else echo "Install Icarus Verilog (iverilog), then run make again" >&2; exit 1; fi

# For icebox_vlog, which turns a bitstream back into Verilog.
icestorm:
	@if command -v icebox_vlog >/dev/null; then :; \
	elif command -v apt-get >/dev/null; then $(SUDO) apt-get update && $(SUDO) apt-get install -y --no-install-recommends fpga-icestorm; \
	elif command -v brew >/dev/null; then brew install icestorm; \
	else echo "Install IceStorm (icebox_vlog), then run make again" >&2; exit 1; fi

chromium:
	@if command -v chromium >/dev/null && command -v chromedriver >/dev/null; then :; \
	elif command -v apt-get >/dev/null; then $(SUDO) apt-get update && $(SUDO) apt-get install -y --no-install-recommends chromium chromium-driver; \
	else echo "Install chromium and chromedriver, then run make again" >&2; exit 1; fi

# Debian's is too old for cocotb. Of conda's environment, only this one command goes on the path.
verilator: $(VENV)/installed-test
	@if [ -x $(VENV)/verilator/only/verilator ] || verilator --version 2>/dev/null | awk '{ new = $$2 >= 5.036 } END { exit !new }'; then :; \
	elif conda=$$(command -v micromamba || command -v mamba || command -v conda); then \
	  $$conda create -q -y -p "$(abspath $(VENV))/verilator" --override-channels -c conda-forge 'verilator>=5.036' && \
	  mkdir -p $(VENV)/verilator/only && \
	  printf '#!/bin/sh\nPATH="%s:$$PATH" exec verilator "$$@"\n' "$(abspath $(VENV))/verilator/bin" > $(VENV)/verilator/only/verilator && \
	  chmod +x $(VENV)/verilator/only/verilator; \
	else echo "Install Verilator 5.036 or later, or micromamba, then run make again" >&2; exit 1; fi
