"""Reading a safetensors file of bfloat16 weights.

The `safetensors` package needs `ml_dtypes` for that type, whose import holds the interpreter for 0.4 s.
"""

import json

import numpy as np
from numpy.typing import NDArray

_LENGTH_BYTES = 8


def mapped(path: str) -> dict[str, NDArray[np.uint16]]:
    """Each tensor's bits, left on disk. The file is a header's length, that header in JSON, and then the data."""
    file = np.asarray(np.memmap(path, mode="r"))
    start = _LENGTH_BYTES + int.from_bytes(file[:_LENGTH_BYTES].tobytes(), "little")
    header, data = json.loads(file[_LENGTH_BYTES:start].tobytes()), file[start:]
    return {
        name: data[slice(*tensor["data_offsets"])].view("<u2").reshape(tensor["shape"])
        for name, tensor in header.items()
        if name != "__metadata__"
    }


def as_floats(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    """A bfloat16 is the upper half of a float32."""
    return (bits.astype(np.uint32, order="C") << 16).view(np.float32)
