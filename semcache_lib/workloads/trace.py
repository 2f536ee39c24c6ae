"""A trace: requests in arrival order, each with a vector."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import SemcacheError, whole_number
from ..memory import require_memory, within_memory
from .limits import longest_text
from .log_cells import clean_text
from .vectors import distinct_vectors

COLUMNS = ("text", "label", "time", "scope", "cost", "response")


@dataclass(frozen=True)
class Origin:
    """What a reader must be told about a trace wherever it is shown."""

    name: str = "custom"
    model: str | None = None  # the embedder; None for vectors that came ready made
    synthetic: bool = False
    sample: bool = False  # part of one of the paper's datasets, but not the paper's rows
    public_text: bool = False  # whether a built site may show its queries
    credit: str = ""
    notes: tuple[str, ...] = ()  # how it was read: the columns chosen, the rows skipped
    precision: str | None = None  # of the embedder's arithmetic

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name


@dataclass(frozen=True, eq=False)
class Points:
    """A trace's distinct requests. Shuffles of a trace share these, and so share one graph."""

    vectors: np.ndarray
    partitions: np.ndarray  # points in different partitions never serve each other
    derived: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # such as their graph

    def __post_init__(self) -> None:
        self.vectors.setflags(write=False)  # cached graphs rely on it
        self.partitions.setflags(write=False)

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.vectors.shape).encode())
        digest.update(self.vectors.data)
        digest.update(self.partitions.data)
        return digest.hexdigest()


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """Requests in arrival order. Make one with `load` or `Trace.from_vectors`."""

    requests: pd.DataFrame  # one row per request, with whichever of COLUMNS are known
    points: Points
    point_ids: np.ndarray  # each request's row in `points`
    origin: Origin
    normalized: bool = True

    @classmethod
    @within_memory()
    def from_vectors(
        cls,
        vectors: ArrayLike,
        texts: Sequence[str] | None = None,
        labels: ArrayLike | None = None,
        normalize: bool = True,
        *,
        times: ArrayLike | None = None,
        scopes: ArrayLike | None = None,
        costs: ArrayLike | None = None,
        name: str = "custom",
    ) -> Trace:
        """A trace of one vector per request. `normalize=False` keeps their lengths; `times` are seconds."""
        matrix, rows = distinct_vectors(vectors, normalize)
        requests = pd.DataFrame(index=pd.RangeIndex(len(rows)))
        given = {"text": texts, "label": labels, "time": times, "scope": scopes, "cost": costs}
        for column, values in given.items():
            if values is not None:
                requests[column] = _one_per_request(column, values, len(rows))
        if texts is not None:
            longest_text(requests["text"])
        return cls.assemble(requests, matrix, rows, Origin(name), normalized=normalize)

    @classmethod
    def assemble(
        cls,
        requests: pd.DataFrame,
        vectors: np.ndarray,
        vector_rows: np.ndarray,
        origin: Origin,
        barriers: ArrayLike | None = None,
        normalized: bool = True,
    ) -> Trace:
        """A trace in which request i has the vector `vectors[vector_rows[i]]`, already checked.

        Requests serve each other only if they agree on scope and on `barriers`: anything else, per
        request, that changes the answer and that the vector does not show.
        """
        if not len(requests):
            raise SemcacheError(f"{origin.name} has no requests. Give at least one.")
        requests = requests[[column for column in COLUMNS if column in requests]].reset_index(drop=True)
        partitions = _group_ids(len(requests), requests.get("scope"), barriers)
        point_ids = _group_ids(len(requests), vector_rows, partitions)
        first = np.unique(point_ids, return_index=True)[1]
        if not np.array_equal(vector_rows[first], np.arange(len(vectors))):  # or else they need no copy
            require_memory(4 * len(first) * vectors.shape[1], f"Holding {len(first):,} distinct requests")
            vectors = vectors[vector_rows[first]]
        points = Points(np.ascontiguousarray(vectors, np.float32), partitions[first])
        return cls(requests, points, point_ids, origin, normalized)

    def __len__(self) -> int:
        return len(self.point_ids)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cached properties behind, since they repeat the points."""
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def __repr__(self) -> str:
        distinct, dimensions = self.points.vectors.shape
        size = f"{len(self):,} requests, {distinct:,} distinct, {dimensions} dimensions"
        return f"<Trace {self.origin.title}: {size}>"

    def __getitem__(self, rows: slice | ArrayLike) -> Trace:
        """The requests that a slice, a mask or a list of positions picks, as a trace."""
        positions = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        if not len(positions):
            raise SemcacheError(f"That selection of {self.name} has no requests. Pick at least one.")
        points, point_ids = self.points, self.point_ids[positions]
        used, renumbered = np.unique(point_ids, return_inverse=True)
        if len(used) < len(points):
            points = Points(points.vectors[used], points.partitions[used])
            point_ids = renumbered.astype(np.int32)
        requests = self.requests.iloc[positions].reset_index(drop=True)
        return replace(self, requests=requests, points=points, point_ids=point_ids)

    def shuffled(self, seed: int = 0) -> Trace:
        """The same requests in a random order. Arrival times stay where they were."""
        trace = self[np.random.default_rng(whole_number("seed", seed, least=0)).permutation(len(self))]
        if self.times is None:
            return trace
        return replace(trace, requests=trace.requests.assign(time=self.times))

    @property
    def name(self) -> str:
        return self.origin.name

    @cached_property
    def vectors(self) -> np.ndarray:
        """One row per request."""
        return self.points.vectors[self.point_ids]

    @cached_property
    def texts(self) -> list[str] | None:
        return self.requests["text"].tolist() if "text" in self.requests else None

    @property
    def labels(self) -> np.ndarray | None:
        """Requests with equal labels have the same answer."""
        return self._column("label")

    @property
    def times(self) -> np.ndarray | None:
        """Arrival times, in seconds."""
        return self._column("time")

    @property
    def scopes(self) -> np.ndarray | None:
        return self._column("scope")

    @property
    def costs(self) -> np.ndarray | None:
        costs = self._column("cost")
        return None if costs is None or pd.isna(costs).all() else costs

    @cached_property
    def exact_ids(self) -> np.ndarray:
        """Equal for the requests that an exact-match cache would treat as one."""
        if "text" not in self.requests:
            return self.point_ids
        return _group_ids(len(self), self.requests["text"], self.points.partitions[self.point_ids])

    @cached_property
    def label_ids(self) -> np.ndarray:
        """Equal for equal labels, and -1 for none."""
        return pd.factorize(self.requests["label"])[0] if "label" in self.requests else np.full(len(self), -1)

    def _column(self, name: str) -> np.ndarray | None:
        return self.requests[name].to_numpy() if name in self.requests else None


def _one_per_request(column: str, values: Any, count: int) -> list[Any]:
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    if len(values) != count:
        raise SemcacheError(f"There are {count:,} vectors but {len(values):,} {column}s. Give one for each.")
    if column == "text" and not all(isinstance(text, str) for text in values):
        raise SemcacheError("Some texts are not strings. Give a string for every vector.")
    if not all(isinstance(value, Hashable) for value in values):
        raise SemcacheError(f"Some {column}s are lists or dicts. Give text, a number or a tuple for each.")
    if column == "cost" and not all(cost is None or isinstance(cost, Real) for cost in values):
        raise SemcacheError("Some costs are not numbers. Give a number, or None, for every vector.")
    return [clean_text(value) if isinstance(value, str) else value for value in values]


def _group_ids(count: int, *columns: Any) -> np.ndarray:
    """Number the distinct combinations of the columns' values, in order of first appearance."""
    ids = np.zeros(count, np.int64)
    for column in columns:
        if column is not None:
            codes, values = pd.factorize(pd.Series(column), use_na_sentinel=False)
            ids = pd.factorize(ids * len(values) + codes)[0]
    return ids.astype(np.int32)
