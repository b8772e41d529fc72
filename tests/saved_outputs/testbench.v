// Checks top against results from nearfab's golden model: at full rate, then with
// idles and stalls.
//   iverilog -o tb top_tb.v top.v && vvp tb
module top_tb;
