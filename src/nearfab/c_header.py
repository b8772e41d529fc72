"""A C header with a core's input scaling and its labels."""

from collections.abc import Iterable

import numpy as np

from nearfab.golden import Design, ImageModel, Model, PiecewiseScaling, ScaledShape, Scaling
from nearfab.golden.piecewise import BASE_FRACTION_BITS, BASE_ONE, TableScaling
from nearfab.golden.scaling_stores import MAX_LEFT_SHIFT

_PLAIN = frozenset(range(0x20, 0x7F)) - frozenset(b'"\\?')
_MAX_READING, _MAX_SHIFT = 2**31 - 1, 62


def _string(text: object) -> str:
    """Octal escapes have a fixed length, so no character after one can join it."""
    escaped = (chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in str(text).encode())
    return f'"{"".join(escaped)}"'


def _array(kind: str, name: str, values: Iterable[object]) -> str:
    return f"static const {kind} {name}[] = {{\n" + "".join(f"  {v},\n" for v in values) + "};\n"


def _format_segment_search(scaling: TableScaling, name: str, low_array: str) -> str:
    """Return the statements that set `index` to the index of the segment of x."""
    if isinstance(scaling, Scaling):
        return "const int index = feature;"
    macro = f"{name.upper()}_SEGMENTS"
    return f"""int index = (feature + 1) * {macro} - 1;
  while (index > feature * {macro} && x < {low_array}[index]) index--;"""


def _format_float_scaling(scaling: TableScaling, name: str) -> str:
    arrays = {"low": scaling.low, "high": scaling.high, "gain": scaling.gain}
    text = "".join(
        _array("double", f"{name}_{key}", map(repr, values.ravel().tolist()))
        for key, values in arrays.items()
    )
    top = f"{name.upper()}_TOP"
    rounding = "(uint32_t)(scaled + 0.5)"
    if isinstance(scaling, PiecewiseScaling):
        text += _array("uint32_t", f"{name}_base", scaling.base.ravel().tolist())
        offset = f"(uint32_t)(scaled * {BASE_ONE})"
        rounding = f"({offset} + {name}_base[index] + {BASE_ONE // 2}) >> {BASE_FRACTION_BITS}"
    return f"""{text}
/* The level to send for the value x of a feature. x must not be NaN. */
static inline uint16_t {name}_level(int feature, double x) {{
  {_format_segment_search(scaling, name, f"{name}_low")}
  const double low = {name}_low[index], high = {name}_high[index];
  const double inside = x < low ? low : x > high ? high : x;
  /* volatile keeps a compiler from fusing two roundings into one. */
  const volatile double scaled = (inside - low) * {name}_gain[index];
  const uint32_t level = scaled < {top} ? {rounding} : {top};
  return level < {top} ? (uint16_t)level : {top};
}}
"""


def _format_integer_scaling(scaling: TableScaling, name: str) -> str:
    """Return the same in integers, or nothing unless every feature's range is of 32-bit ones."""
    ends = np.array([scaling.low, scaling.high])
    if (ends != np.round(ends)).any() or np.abs(scaling.clip_range).max() > _MAX_READING:
        return ""
    end_type, shift = "int32_t", scaling.shift
    rounding = "(scaled + ((int64_t)1 << shift >> 1)) >> shift"
    if isinstance(scaling, PiecewiseScaling):
        # A flat segment may start beyond all 32-bit readings.
        end_type, ends = "int64_t", np.clip(ends, -_MAX_READING - 1, _MAX_READING + 1)
        shift = shift - BASE_FRACTION_BITS
        total = f"(scaled >> shift) + {name}_base[index] + {BASE_ONE // 2}"
        rounding = f"({total}) >> {BASE_FRACTION_BITS}"
    if shift.min() < -MAX_LEFT_SHIFT or shift.max() > _MAX_SHIFT:
        return ""
    arrays = {
        (end_type, "whole_low"): ends[0],
        (end_type, "whole_high"): ends[1],
        ("uint32_t", "multiplier"): scaling.multiplier << np.maximum(-shift, 0),
        ("uint8_t", "shift"): np.maximum(shift, 0),
    }
    text = "".join(
        _array(kind, f"{name}_{key}", map(int, values.ravel()))
        for (kind, key), values in arrays.items()
    )
    return f"""
#define {name.upper()}_WHOLE 1
{text}
/* The same for a whole reading, with no floating point. */
static inline uint16_t {name}_whole_level(int feature, int32_t x) {{
  {_format_segment_search(scaling, name, f"{name}_whole_low")}
  const int64_t low = {name}_whole_low[index], high = {name}_whole_high[index];
  const int shift = {name}_shift[index];
  const int64_t scaled = ((x < low ? low : x > high ? high : x) - low) * {name}_multiplier[index];
  const int64_t level = {rounding};
  return level < {name.upper()}_TOP ? (uint16_t)level : {name.upper()}_TOP;
}}
"""


def c_header(model: Model, design: Design, name: str) -> str:
    """C99, or C++. It has no scaling for a HONN, or for a core that scales readings itself."""
    sizes, macro = model.network.format, name.upper()
    numbers = {"CLASSES": sizes.classes, "MODEL": f"0x{design.fingerprint:08x}u"}
    parts = [_array("char *const", f"{name}_labels", map(_string, model.labels.tolist()))]
    if model.columns:
        parts.append(_array("char *const", f"{name}_features", map(_string, model.columns)))
    if isinstance(design.shape, ScaledShape):
        numbers |= {"FEATURES": sizes.features, "READING_BITS": design.shape.reading_bits}
    elif not isinstance(model, ImageModel):
        scaling = model.scaling
        numbers |= {"FEATURES": sizes.features, "BITS": sizes.bits, "TOP": (1 << sizes.bits) - 1}
        if isinstance(scaling, PiecewiseScaling):
            numbers["SEGMENTS"] = scaling.segment_count
        parts += [_format_float_scaling(scaling, name), _format_integer_scaling(scaling, name)]
    defines = "".join(f"#define {macro}_{key} {value}\n" for key, value in numbers.items())
    return (
        f"/* The labels of {name}.v, in UTF-8, and what its inputs need. */\n"
        f"#ifndef {macro}_H\n#define {macro}_H\n\n#include <stdint.h>\n\n"
        f"{defines}\n{''.join(parts)}\n#endif\n"
    )
