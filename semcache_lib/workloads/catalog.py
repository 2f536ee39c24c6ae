"""The named workloads of catalog.toml: the demo, nine real samples and the paper's nine datasets."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files as package_files
from typing import Any

import numpy as np
import pandas as pd

from . import samples
from .demo import generate_demo
from .downloads import File
from .hub import HubDataset
from .trace import Origin


class Workload:
    """`requests` is the most that is read when no limit is given. `shuffle` is for files grouped by label."""

    def __init__(
        self,
        name: str,
        requests: int = 100_000,
        files: Sequence[dict[str, str]] = (),
        shuffle: bool = False,
        hub: dict[str, Any] | None = None,
        notes: Sequence[str] = (),
        **origin: Any,
    ) -> None:
        self.origin = Origin(name, notes=tuple(notes), **origin)
        self.requests, self.shuffle = requests, shuffle
        self.files = {File(file["url"], file["sha256"]): getattr(samples, file["reader"]) for file in files}
        self.hub = HubDataset(**hub) if hub else None

    def read(self, limit: int, seed: int = 0) -> pd.DataFrame:
        """At least `limit` requests, if there are so many. Only the demo varies with the seed."""
        if self.origin.synthetic:
            return generate_demo(limit, seed=seed)
        if self.hub:
            return self.hub.read(limit)
        requests = pd.concat([reader(file.fetch()) for file, reader in self.files.items()])
        if self.shuffle:  # the one NumPy generator whose stream is promised never to change
            return requests.iloc[np.random.RandomState(0).permutation(len(requests))]
        return requests


_ENTRIES = tomllib.loads(package_files(__package__).joinpath("catalog.toml").read_text("utf-8"))
CATALOG = {name: Workload(name, **entry) for name, entry in _ENTRIES.items()}
SAMPLES = tuple(name for name, workload in CATALOG.items() if workload.files)
PAPER_DATASETS = tuple(name for name, workload in CATALOG.items() if workload.hub)
