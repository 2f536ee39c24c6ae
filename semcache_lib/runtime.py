"""ONNX Runtime, which runs the default embedding model and the screen's integer products."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def onnx_session(model: Path | bytes, settings: Mapping[str, str] = {}) -> Any:
    """A session that works on its caller's thread: a task per core beats all cores on one task."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it starts to report usage to its makers
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for name, value in settings.items():
        options.add_session_config_entry(name, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
