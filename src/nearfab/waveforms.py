"""Reading the name of the top module from a VCD or FST waveform."""

import os
import re
import struct
import zlib
from collections.abc import Iterable
from typing import BinaryIO

_HEAD_BYTES = 1 << 16
_WRAPPER_SCOPES = (b"", b"TOP", b"$rootio")  # Verilator's, ahead of the top module

# An FST file is a sequence of blocks: a type, a length that counts itself, and a payload.
_FST_BLOCK_HEADER = struct.Struct(">BQ")
_FST_SIGNATURE = _FST_BLOCK_HEADER.pack(0, 329)
_FST_GZIP_HIERARCHY = 4
_FST_LZ4_HIERARCHY = 6
_FST_LENGTH_BYTES = 8
_LZ4_MIN_MATCH = 4


def read_top_module(file: BinaryIO) -> str | None:
    """Return the first module of the waveform in `file`, or None if it is no waveform."""
    head = file.read(_HEAD_BYTES)
    scopes: Iterable[bytes] = ()
    if head.startswith(_FST_SIGNATURE):
        scopes = re.findall(rb"\xfe\x00([^\x00]*)\x00", _read_fst_hierarchy(file))
    elif head.lstrip().startswith(b"$"):
        scopes = re.findall(rb"\$scope module (\S*) \$end", head)
    modules = (scope for scope in scopes if scope not in _WRAPPER_SCOPES)
    return next((module.decode(errors="replace") for module in modules), None)


def _read_fst_hierarchy(file: BinaryIO) -> bytes:
    """Return the start of the hierarchy block, decompressed, or nothing if there is none."""
    file.seek(0)
    while len(header := file.read(_FST_BLOCK_HEADER.size)) == _FST_BLOCK_HEADER.size:
        block_type, block_length = _FST_BLOCK_HEADER.unpack(header)
        if block_length < _FST_LENGTH_BYTES:
            break
        if block_type not in (_FST_GZIP_HIERARCHY, _FST_LZ4_HIERARCHY):
            file.seek(block_length - _FST_LENGTH_BYTES, os.SEEK_CUR)
            continue
        payload = file.read(min(block_length - _FST_LENGTH_BYTES, _HEAD_BYTES))
        compressed = payload[_FST_LENGTH_BYTES:]  # after the decompressed length
        if block_type == _FST_LZ4_HIERARCHY:
            return _decompress_lz4_head(compressed)
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(compressed, _HEAD_BYTES)
    return b""


def _decompress_lz4_head(block: bytes) -> bytes:
    """Decompress about `_HEAD_BYTES` of an LZ4 block, which may be truncated."""
    source = iter(block)

    def read_length(length: int) -> int:
        """A 4-bit `length` of 15 is extended by the bytes up to the first that is not 255."""
        if length == 15:
            for extension in source:
                length += extension
                if extension != 255:
                    break
        return min(length, _HEAD_BYTES)

    output = bytearray()
    for token in source:
        literal_count = read_length(token >> 4)
        output.extend(next(source, 0) for _ in range(literal_count))
        offset = next(source, 0) | next(source, 0) << 8
        if not 0 < offset <= len(output) < _HEAD_BYTES:
            break
        for _ in range(read_length(token & 15) + _LZ4_MIN_MATCH):
            output.append(output[-offset])
    return bytes(output)
