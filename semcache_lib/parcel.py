"""How an object travels to Dask workers: without its large arrays, and with the reader's own code."""

import io
import pickle
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from .errors import SemcacheError
from .version import library_digest

_LARGE_BYTES = 1 << 14

_opening = threading.Lock()


class Parcel:
    """Each worker puts it together once."""

    def __init__(self, packed: bytes, library: str | None) -> None:
        self._packed, self._library = packed, library
        self._contents: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._packed, self._library)

    def open(self, arrays: Sequence[np.ndarray]) -> Any:
        class Unpacker(pickle.Unpickler):
            def persistent_load(self, key: tuple[int, bool]) -> np.ndarray:
                place, writeable = key
                array = np.require(arrays[place], requirements=("A", "W") if writeable else "A").view()
                array.flags.writeable = writeable  # Numba would compile again for another kind of array
                return array

        with _opening:
            if self._contents is None:
                if not self._library or self._library != library_digest():
                    raise SemcacheError(
                        "A Dask worker runs other code than this process. Install the same semcache and "
                        "dependencies on both, and restart both after any edit."
                    )
                try:
                    self._contents = Unpacker(io.BytesIO(self._packed)).load()
                except ImportError as error:
                    raise SemcacheError(f"A Dask worker lacks {error.name}. Install it there.") from error
            return self._contents


def pack(contents: Any) -> tuple[Parcel, list[np.ndarray]]:
    """The parcel, and the arrays that opening it needs."""
    arrays: list[np.ndarray] = []

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> tuple[int, bool] | None:
            if type(value) is not np.ndarray or value.nbytes < _LARGE_BYTES or value.dtype.hasobject:
                return None
            arrays.append(value)
            return len(arrays) - 1, value.flags.writeable

        def reducer_override(self, value: Any) -> Any:
            """Send the reader's code itself. By name, a worker would run the version that it met first."""
            if isinstance(value, type):
                cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS.pop(value, None)
            module = sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else value
            by_value = cloudpickle.list_registry_pickle_by_value()
            if isinstance(module, ModuleType) and module.__name__ not in by_value and _is_readers(module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
            return super().reducer_override(value)

    with ExitStack() as stack:
        Packer(packed := io.BytesIO()).dump(contents)
    return Parcel(packed.getvalue(), library_digest()), arrays


def _is_readers(module: ModuleType) -> bool:
    """Whether it is Python source, and is neither Python's own, nor ours, nor installed."""
    package, file = module.__name__.partition(".")[0], Path(getattr(module, "__file__", None) or "")
    if package in (*sys.stdlib_module_names, __package__, "__main__") or file.suffix != ".py":
        return False
    root = file.parents[module.__name__.count(".") + hasattr(module, "__path__")]
    return not any(root.glob("*.dist-info"))
