"""The self-checking Verilog bench that goes out with an exported core."""

import numpy as np

from nearfab.golden import Design, Results, port
from nearfab.golden.core import frame

_MOST_SAMPLES = 24
_CYCLE_BUDGET = 100_000
_ROW_BYTES = 32


def _vectors(design: Design) -> tuple[list[int], list[int]]:
    """Beats, with `tlast` on top, and their results. They are made from the model's units."""
    network, rng = design.network, np.random.default_rng(0)
    count = min(max(int(_CYCLE_BUDGET / design.shape.cycles_per_sample), 2), _MOST_SAMPLES)
    inputs = design.shape.inputs(
        np.vstack([network.edge_samples(), network.made_up_samples(count, rng)])
    )
    beats = [
        beat["tlast"] << 8 * design.beat_bytes | beat["tdata"]
        for sample in design.frames(inputs)
        for beat in frame(sample)
    ]
    results = [Results(*row)._asdict() for row in zip(*design.classify(inputs), strict=True)]
    return beats, [design.result_word({**result, "error": 0}) for result in results]


def _loader(design: Design) -> tuple[str, str, str]:
    """What fills a core that starts empty: declarations, ports and statements."""
    if not design.shape.starts_empty:
        return "", "", ""
    declarations = f"""
  reg wb_stb = 0;
  reg [{port.address_bits(design.setup) - 1}:0] wb_adr = 0;
  reg [7:0] wb_dat = 0;
  wire wb_ack;

  task load(input integer address, input integer count, input [{8 * _ROW_BYTES - 1}:0] bytes);
    integer at;
    for (at = 0; at < count; at = at + 1) begin
      wb_stb <= 1;
      wb_adr <= address + at;
      wb_dat <= bytes[8 * at +: 8];
      @(posedge clk) while (wb_ack !== 1) @(posedge clk);
      wb_stb <= 0;
    end
  endtask
"""
    ports = (
        "\n    .wb_cyc(wb_stb), .wb_stb(wb_stb), .wb_we(1'b1), .wb_adr(wb_adr), .wb_dat_w(wb_dat),"
        "\n    .wb_ack(wb_ack),"
    )
    rows = (
        (address + at, content[at : at + _ROW_BYTES])
        for address, content in port.writes(design.setup)
        for at in range(0, len(content), _ROW_BYTES)
    )
    loads = (
        f"    load({at}, {len(row)}, {8 * len(row)}'h{row[::-1].hex()});\n" for at, row in rows
    )
    return declarations, ports, "    @(negedge rst);\n" + "".join(loads)


def testbench(design: Design, name: str) -> str:
    """Verilog-2005 that prints PASS, or ends in `$fatal`."""
    beats, results = _vectors(design)
    beat_bits, result_bits = 8 * design.beat_bytes, 8 * design.result_bytes
    shape, (loader, loader_ports, loads) = design.shape, _loader(design)
    vectors = "\n".join(
        [f"    beats[{at}] = {beat_bits + 1}'h{word:x};" for at, word in enumerate(beats)]
        + [f"    results[{at}] = {result_bits}'h{word:x};" for at, word in enumerate(results)]
    )
    return f"""\
// Checks {name} against results from nearfab's golden model: at full rate, then with
// idles and stalls.
//   iverilog -o tb {name}_tb.v {name}.v && vvp tb
module {name}_tb;
  localparam SAMPLES = {len(results)}, BEATS = {len(beats)};
  localparam PATIENCE = {shape.patience_cycles + 64 * shape.slices};

  reg [{beat_bits}:0] beats [0:BEATS - 1];
  reg [{result_bits - 1}:0] results [0:SAMPLES - 1];
  integer sent = 0, received = 0, waited = 0;
  reg [15:0] dice = 16'hace1;

  reg clk = 0, rst = 1, loaded = 0, s_valid = 0, s_last = 0, m_ready = 0;
  reg [{beat_bits - 1}:0] s_data = 0;
  wire s_ready, m_valid, m_last;
  wire [{result_bits - 1}:0] m_data;
{loader}
  {name} core (
    .clk(clk), .rst(rst),{loader_ports}
    .s_axis_tdata(s_data), .s_axis_tlast(s_last),
    .s_axis_tvalid(s_valid), .s_axis_tready(s_ready),
    .m_axis_tdata(m_data), .m_axis_tlast(m_last),
    .m_axis_tvalid(m_valid), .m_axis_tready(m_ready)
  );

  always #5 clk = ~clk;

  always @(posedge clk) begin
    rst <= 0;
    dice <= {{dice[14:0], dice[15] ^ dice[13] ^ dice[12] ^ dice[10]}};
    m_ready <= received < SAMPLES / 2 || received == SAMPLES || dice[7];
    waited <= waited + loaded;

    if (loaded && !rst && (!s_valid || s_ready)) begin
      s_valid <= 0;
      if (sent < BEATS && (sent < BEATS / 2 || dice[0])) begin
        s_valid <= 1;
        {{s_last, s_data}} <= beats[sent];
        sent <= sent + 1;
      end
    end

    if (!rst && m_valid !== 0 && m_ready) begin
      if (received == SAMPLES) $fatal(1, "FAIL: a result too many");
      if (m_valid !== 1 || m_last !== 1 || m_data !== results[received])
        $fatal(1, "FAIL: result %0d is %h, not %h", received, m_data, results[received]);
      received <= received + 1;
      waited <= 0;
    end

    if (received == SAMPLES && waited == 64) begin
      $display("PASS");
      $finish;
    end
    if (waited > PATIENCE) $fatal(1, "FAIL: result %0d never came", received);
  end

  initial begin
{vectors}
{loads}    loaded <= 1;
  end
endmodule
"""
