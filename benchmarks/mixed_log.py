"""A log made of samples that speed was not tuned on. None of them has 100,000 requests alone."""

from functools import cache
from pathlib import Path

import pandas as pd

import semcache_lib as sc
from semcache_lib.workloads.catalog import CATALOG

# bing-covid is so dense that it is a case of its own, in `scale`.
SAMPLES = (
    "trec05",
    "clinc150",
    "triviaqa-sample",
    "msmarco-sample",
    "banking77",
    "nq-sample",
    "hotpotqa-sample",
)


@cache
def _pool() -> pd.DataFrame:
    """One fixed shuffle of them all. Where a sample has no labels, each distinct text is its own class."""
    pool = pd.concat(CATALOG[name].read(CATALOG[name].requests, 0) for name in SAMPLES)
    pool = pool[pool["text"].str.strip() != ""]
    return pool.assign(label=pool["label"].fillna(pool["text"])).sample(frac=1, random_state=0)


def write_log(folder: Path, requests: int) -> Path:
    """Write the first requests as chat JSON Lines, and see that their texts are embedded."""
    if requests > len(_pool()):
        raise ValueError(f"The samples have only {len(_pool()):,} requests.")
    rows, path = _pool()[:requests], folder / f"{requests}.jsonl"
    chats = [[{"role": "user", "content": text}] for text in rows["text"]]
    rows[["label"]].assign(messages=chats).to_json(path, orient="records", lines=True)
    sc.load(path)
    return path
