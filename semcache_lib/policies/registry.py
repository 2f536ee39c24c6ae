"""Policies by name, and with their parameters."""

import inspect
import re
from ast import literal_eval
from dataclasses import dataclass
from typing import Any

from ..errors import SemcacheError, unknown_name
from .arc import ARC
from .base import Policy, Setting
from .chance import Random
from .clairvoyant import CRVB, FGRVB, RGRVB
from .cluster import ClusterLFU, ClusterLRU
from .coverage import Coverage
from .discounted import DiscountedCover
from .frequency import LFU, LFUDA, RAP, DistanceLFU, MissLFU
from .gdsf import GDSF
from .recency import FIFO, LRU, LRUK, Exact, Unbounded
from .s3fifo import S3FIFO
from .sieve import SIEVE
from .sphere import ArtifactSphereLFU, SphereLFU
from .surprisal import Surprisal, SurprisalLFU
from .swap import ExactSwap, Swap
from .tinylfu import WTinyLFU

_PAPER: dict[str, type[Policy]] = {
    "FIFO": FIFO,
    "LRU": LRU,
    "LFU": LFU,
    "LFUDA": LFUDA,
    "LRU-K": LRUK,
    "ARC": ARC,
    "RAP": RAP,
    "SphereLFU": SphereLFU,
    "MissLFU": MissLFU,
    "ClusterLFU": ClusterLFU,
    "ClusterLRU": ClusterLRU,
    "DistanceLFU": DistanceLFU,
    "Surprisal": Surprisal,
    "SurprisalLFU": SurprisalLFU,
    "CRVB": CRVB,
    "FGRVB": FGRVB,
    "RGRVB": RGRVB,
}
PAPER_POLICIES = tuple(_PAPER)
POLICIES: dict[str, type[Policy]] = {
    **_PAPER,
    "SphereLFU-artifact": ArtifactSphereLFU,
    "SIEVE": SIEVE,
    "S3-FIFO": S3FIFO,
    "W-TinyLFU": WTinyLFU,
    "GDSF": GDSF,
    "Random": Random,
    "Coverage": Coverage,
    "Swap": Swap,
    "ExactSwap": ExactSwap,
    "DiscountedCover": DiscountedCover,
    "Exact": Exact,
    "Unbounded": Unbounded,
}


class UpperBound(Policy):
    """No policy, but a name for `sweep`: its rows have the most hits that any policy could."""

    clairvoyant = reads_covers = True

    def __init__(self, setting: Setting) -> None:
        raise SemcacheError("UpperBound is a number of hits, not a policy to run. Ask sweep for it.")


_NAMED: dict[str, type[Policy]] = {**POLICIES, "UpperBound": UpperBound}


@dataclass(frozen=True)
class PolicyChoice:
    """A policy's class and parameters: all that is needed to make it afresh for each run."""

    name: str
    kind: type[Policy]
    parameters: dict[str, Any]

    def __str__(self) -> str:
        return ":".join([self.name, *(f"{key}={value!r}" for key, value in self.parameters.items())])

    def make(self, setting: Setting) -> Policy:
        try:
            return self.kind(setting, **self.parameters)
        except (TypeError, ValueError, MemoryError) as error:
            if isinstance(error, SemcacheError) or not self.parameters:
                raise
            raise SemcacheError(f"{self} has a parameter that cannot be used: {error}.") from error


PolicyLike = str | type[Policy] | PolicyChoice


def policy(which: PolicyLike, /, **parameters: Any) -> PolicyChoice:
    """A policy with parameters, for `simulate` and `sweep`. `which` is a name or a subclass of Policy.

    `policy("SphereLFU", alpha=0.1)` may also be written "SphereLFU:alpha=0.1", as it is in results.
    """
    if isinstance(which, PolicyChoice):
        name, kind, parameters = which.name, which.kind, which.parameters | parameters
    elif isinstance(which, str):
        spelling, *assignments = which.split(":")
        name = _registered_name(spelling)
        kind, parameters = _NAMED[name], dict(map(_parsed, assignments)) | parameters
    elif isinstance(which, type) and issubclass(which, Policy):
        name, kind = next((name for name in POLICIES if POLICIES[name] is which), which.__name__), which
    else:
        raise SemcacheError(f"A policy is a name or a subclass of Policy (not an instance), not {which!r}.")
    accepted = list(inspect.signature(kind).parameters.values())[1:]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted):
        known = [parameter.name for parameter in accepted if parameter.name != "ghosts"]
        for key in parameters:
            if key not in known:
                raise unknown_name(f"{name} parameter", key, known)
    return PolicyChoice(name, kind, parameters)


def _registered_name(spelling: str) -> str:
    def plain(name: str) -> str:
        return re.sub(r"[-_\s]", "", name).lower()

    for name in _NAMED:
        if plain(name) == plain(spelling):
            return name
    raise unknown_name("policy", spelling, _NAMED)


def _parsed(assignment: str) -> tuple[str, Any]:
    key, _, value = assignment.partition("=")
    try:
        return key.strip(), literal_eval(value.strip())
    except (SyntaxError, ValueError) as error:
        raise SemcacheError(
            f"Cannot read the parameter {assignment!r}. Write it as in LRU-K:accesses=3."
        ) from error
