"""Readers for the paper's datasets, streamed from the Hugging Face hub with only the columns needed."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import SemcacheError, import_extra
from ..machine import progress
from ..storage import atomic_path, cache_folder
from .downloads import first_line
from .samples import labelled_pairs

FORMAT_VERSION = 1  # of the requests kept on disk; raise it when a reader changes

Records = Iterable[dict[str, Any]]


def only_column(rows: Records, limit: int) -> pd.DataFrame:
    texts = (text for row in rows for text in row.values() if text and text.strip())
    return pd.DataFrame({"text": list(islice(texts, limit))})


def english_user_turns(rows: Records, limit: int) -> pd.DataFrame:
    """Every user turn of the English conversations. What was said before a turn is its context."""
    return pd.DataFrame(islice(_user_turns(rows), limit), columns=["text", "context"])


def _user_turns(rows: Records) -> Iterator[tuple[str, str]]:
    for row in rows:
        if row["language"] == "English":
            history = hashlib.sha256()  # whole histories would take memory quadratic in their length
            for position, turn in enumerate(row["conversation"]):
                content = turn["content"] or ""
                if turn["role"] == "user" and content.strip():
                    yield content, history.hexdigest() if position else ""
                history.update(repr((turn["role"], content)).encode())


def question_pairs(rows: Records, limit: int) -> pd.DataFrame:
    """All the pairs are read, since a later one may join the classes of two earlier questions."""
    return labelled_pairs((row["sentence1"], row["sentence2"], row["label"]) for row in rows)


_READERS = {reader.__name__: reader for reader in (only_column, english_user_turns, question_pairs)}


@dataclass(frozen=True)
class HubDataset:
    repository: str
    revision: str
    config: str
    splits: list[str]  # in the paper's order, which is not always the hub's
    columns: list[str]
    reader: str = "only_column"

    def read(self, limit: int) -> pd.DataFrame:
        """At least `limit` requests, if there are so many. Those from the hub are kept for next time."""
        sources = os.environ.get("SEMCACHE_SOURCES")
        if sources and (copy := Path(sources, self.repository).expanduser()).is_dir():
            return self._stream(copy.resolve(), limit)
        key = repr((FORMAT_VERSION, self.repository, self.revision, self.config, self.splits, self.columns))
        path = cache_folder("downloads") / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.parquet"
        with suppress(OSError, ValueError, KeyError):  # absent or corrupt
            requests = pd.read_parquet(path, page_checksum_verification=True)
            if requests.attrs["enough_for"] >= limit:
                return requests
        requests = self._stream(None, limit)
        requests.attrs["enough_for"] = max(limit, len(requests))
        with atomic_path(path) as scratch:
            requests.to_parquet(scratch, write_page_checksum=True)
        return requests

    def _stream(self, copy: Path | None, limit: int) -> pd.DataFrame:
        from huggingface_hub import dataset_info

        datasets = import_extra("datasets", "datasets")
        options = {"revision": self.revision, "streaming": True, "columns": self.columns}
        rows = chain.from_iterable(
            datasets.load_dataset(str(copy or self.repository), self.config, split=split, **options)
            for split in self.splits
        )
        try:
            if not copy:  # this fails at once with no connection, where streaming would retry aloud
                dataset_info(self.repository, revision=self.revision, timeout=30)
            with progress(f"Reading {self.repository}", 0, "rows", iterable=rows) as counted:
                return _READERS[self.reader](counted, limit)
        except Exception as error:  # from datasets, the hub's client, its HTTP library or Arrow
            mend = (
                f"Check the copy in {copy}."
                if copy
                else "Check your connection to the Hugging Face hub, or use a sample such as nq-sample."
            )
            raise SemcacheError(
                f"Cannot read the dataset {self.repository} ({first_line(error)}). {mend}"
            ) from error
