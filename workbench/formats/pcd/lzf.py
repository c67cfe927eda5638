"""LZF decompression, which PCD's `binary_compressed` uses."""

import inspect

import numpy as np

from workbench.core.arrays import Bytes
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.formats.common import compiling

_BEST_RATIO = 88  # Three bytes can stand for 264.
_STEP = 1 << 20
_DAMAGED = -1


def can_expand_to(packed_size: int, size: int) -> bool:
    return size <= packed_size * _BEST_RATIO


def decompress(packed: bytes, size: int, work: Work) -> Bytes:
    output = np.empty(size, np.uint8)
    read = written = 0
    while 0 <= read < len(packed):
        work.report(read / len(packed) / 2)
        stop = min(read + _STEP, len(packed))
        if compiling.worthwhile(2 * size):
            read, written = expand(np.frombuffer(packed, np.uint8), output, read, written, stop)
        else:
            read, written = inspect.unwrap(expand)(packed, output.data, read, written, stop)
    if read == _DAMAGED or written != size:
        raise WorkbenchError("its compressed data is damaged")
    return output


@kernel
def expand(packed: Bytes, output: Bytes, read: int, written: int, stop: int) -> tuple[int, int]:
    """Carry out the instructions that begin before `stop`; return how far both sides have got."""
    while read < stop:
        control = int(packed[read])
        read += 1
        if control < 32:  # So many bytes, and one more, follow as they are.
            length = control + 1
            if read + length > len(packed) or written + length > len(output):
                return _DAMAGED, written
            for offset in range(length):
                output[written + offset] = packed[read + offset]
            read += length
        else:  # Repeat earlier output, which may overlap what is being written.
            length = (control >> 5) + 2
            if read + (length == 9) >= len(packed):
                return _DAMAGED, written
            if length == 9:
                length += int(packed[read])
                read += 1
            origin = written - ((control & 31) << 8) - int(packed[read]) - 1
            read += 1
            if origin < 0 or written + length > len(output):
                return _DAMAGED, written
            for offset in range(length):
                output[written + offset] = output[origin + offset]
        written += length
    return read, written
