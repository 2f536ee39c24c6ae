"""Arrays on disk, as HDF5 with checksums."""

import io
from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from .storage import atomic_path

DAMAGE = (OSError, KeyError, RuntimeError, TypeError, ValueError)  # what h5py raises on a corrupt file
_CHUNK_BYTES = 1 << 18


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], format_version: int) -> None:
    """An HDF5 file with checksums on its data and its structure. Reading a damaged one raises DAMAGE."""
    # Built in memory, as HDF5 can crash the process when a write of its own fails.
    with h5py.File(image := io.BytesIO(), "w", libver=("v110", "v110")) as file:
        file.attrs["format_version"] = format_version
        for name, values in arrays.items():
            height = min(len(values), max(1, _CHUNK_BYTES // values[0].nbytes))
            file.create_dataset(name, data=values, chunks=(height, *values.shape[1:]), fletcher32=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as scratch:
        scratch.write_bytes(image.getbuffer())
