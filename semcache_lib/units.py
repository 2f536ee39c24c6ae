"""Thresholds, as an L2 distance or as a cosine between unit vectors."""

import math
from collections.abc import Callable
from functools import wraps
from numbers import Real
from typing import ParamSpec, TypeVar

from .errors import SemcacheError

_LEAST_DISTANCE, _MOST_DISTANCE = 1e-30, 1e30  # distances are compared in single precision

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def no_bare_threshold(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Answer `threshold=`, and other products' names for it, by naming the two units."""

    @wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for name in options:
            if "threshold" in name:
                raise SemcacheError(
                    f"{name}= is ambiguous. Give distance= (L2) or cosine=, which a sweep takes in the "
                    "plural; distance 0.9 is cosine 0.595."
                )
        return function(*arguments, **options)

    return checked


def cosine_of(distance: float) -> float:
    """The cosine between two unit vectors that lie at this L2 distance."""
    return 1 - distance**2 / 2


def distance_of(cosine: float) -> float:
    """The L2 distance between two unit vectors that have this cosine."""
    if not -1 <= cosine <= 1:
        raise SemcacheError(f"A cosine is from -1 to 1, not {cosine!r}.")
    return math.sqrt(2 - 2 * cosine)


def resolve_distance(distance: float | None, cosine: float | None, normalized: bool = True) -> float:
    """The L2 threshold that a caller named in either unit."""
    if (distance is None) == (cosine is None):
        raise SemcacheError("Give exactly one of distance= (L2) and cosine=; distance 0.9 is cosine 0.595.")
    if cosine is not None:
        if not normalized:
            raise SemcacheError(
                "cosine= needs unit vectors, and this trace is not normalised. Use distance=."
            )
        if not isinstance(cosine, Real) or not -1 <= cosine < 1:
            raise SemcacheError(f"cosine must be at least -1 and below 1, not {cosine!r}.")
        return distance_of(cosine)
    most = 2 if normalized else _MOST_DISTANCE
    if (
        isinstance(distance, bool)
        or not isinstance(distance, Real)
        or not _LEAST_DISTANCE <= distance <= most
    ):
        raise SemcacheError(
            f"distance must be above 0 (at least {_LEAST_DISTANCE}) and at most {most}, not {distance!r}."
        )
    return float(distance)
