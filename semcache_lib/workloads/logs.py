"""The one reader of users' logs: which columns mean what, and which rows are requests."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import SemcacheError, TooLargeError, unknown_name
from . import log_layouts as layouts
from .log_cells import as_costs, as_seconds, as_texts, as_vectors
from .log_chats import UNREADABLE, Turn, digest, last_turn, response_text
from .log_files import read_table
from .log_layouts import LAYOUTS, TABLE, name_key
from .log_table import Table

_SPARE_ROWS = 20_000  # read beyond a limit: some are skipped, and more rows settle a column's spelling


class ColumnError(SemcacheError):
    """The log has no column for a role."""


@dataclass(frozen=True, eq=False)
class Log:
    requests: pd.DataFrame  # in replay order; any of text, label, time, scope, cost, response and context
    vectors: np.ndarray | None  # one row per request, not yet checked
    notes: tuple[str, ...]  # the columns chosen and the rows skipped; never a query


def read_log(source: Path | str | pd.DataFrame, limit: int | None = None, **columns: Any) -> Log:
    """Read requests from a file or a DataFrame; with a `limit`, perhaps only from its beginning.

    `columns` are those of `load`, each a name or a dotted path. Left out, it is looked for (labels and
    vectors never are); "none" does without it. `scope_column` takes several, in a list or between commas.
    """
    if isinstance(scopes := columns.get("scope_column"), str):
        columns["scope_column"] = [name.strip() for name in scopes.split(",")]
    asked = {
        option.removesuffix("_column"): [str(name) for name in np.ravel(given) if str(name).lower() != "none"]
        for option, given in columns.items()
        if given is not None
    }
    try:
        return _read_enough(source, asked, limit)
    except SemcacheError as error:
        subject = "the DataFrame" if isinstance(source, pd.DataFrame) else source
        raise type(error)(f"Cannot read {subject}. {error}") from error


def _read_enough(source: Path | str | pd.DataFrame, asked: dict[str, list[str]], limit: int | None) -> Log:
    """The first rows do for a limit, unless there are times: the earliest requests may lie anywhere."""
    names = [name for names in asked.values() for name in names]
    rows = limit and limit + _SPARE_ROWS
    while True:
        table = read_table(source, names, rows)
        notes = [f"Only the first {table.cells.index[-1]:,} rows were read."]
        try:
            log = _Reader(table, asked).read()
        except SemcacheError as error:  # a later row may settle a date's spelling, or bring a JSON key
            misnamed = isinstance(error, ColumnError) and not table.sparse and "." not in "".join(names)
            if table.cut and not misnamed:
                with suppress(TooLargeError, MemoryError):
                    return _read_enough(source, asked, None)
            raise
        if not (table.cut and limit and rows):
            return log
        if len(log.requests) > limit:
            break
        rows *= 2
    if "time" in log.requests:
        with suppress(TooLargeError, MemoryError):
            return _read_enough(source, asked, None)
        notes.append("The rest, too large to read, may hold earlier requests.")
    return replace(log, notes=(*log.notes, *notes))


class _Reader:
    """Each step finds one role's column, notes its choice, and skips the rows that it cannot use."""

    def __init__(self, table: Table, asked: dict[str, list[str]]) -> None:
        self.table, self.asked, self.notes = table, asked, table.notes
        marked = (it for it in LAYOUTS if set(map(name_key, it.marks.split())) <= set(table.keys))
        self.layout = next(marked, TABLE)
        self.every_row, self.text_name = table.cells, ""

    def read(self) -> Log:
        if self.layout is not TABLE:
            self.notes.append(f"Read as {self.layout.name}.")
        for path, pattern, reason in self.layout.skip:
            if (kinds := self.table.find(path)) is not None:
                self.table.skip(as_texts(kinds).astype(object).str.fullmatch(pattern, case=False), reason)
        turns = self.turns()
        labels, times = self.labels(), self.times()
        if times is not None:
            self.table.skip(times.isna(), "no time")
        found = {"text": turns.get("text"), "label": labels, "time": times}
        found |= {"scope": self.scopes(turns), "cost": self.costs(), "response": self.responses(turns)}
        requests = pd.DataFrame(
            {role: it for role, it in found.items() if it is not None}, self.table.cells.index
        )
        if "time" in requests:
            requests = requests.sort_values("time", kind="stable")
        if "text" in requests:
            requests = self.with_context(requests.assign(context=turns["context"]))
        cells = self.column("vector")
        vectors = None if cells is None else as_vectors(cells.loc[requests.index])
        return Log(requests.reset_index(drop=True), vectors, (*self.notes, *self.table.skip_notes()))

    def columns(self, role: str, usual: Iterable[str]) -> list[pd.Series]:
        """The columns asked for, which must exist, or else those of the usual ones that do."""
        found = []
        texts = [name_key(name) for name in self.asked.get("text", ())]
        for path in self.asked.get(role, [name for name in usual if name_key(name) not in texts]):
            if (cells := self.table.find(path)) is not None:
                found.append(cells)
            elif (role in self.asked or role == "text") and name_key(path) in self.table.keys:
                raise SemcacheError(f"The {role} column {path!r} is empty. Name another.")
            elif role in self.asked:
                raise ColumnError(unknown_name(f"{role} column", path, _shortened(self.table.names)))
        return found

    def column(self, role: str, usual: Iterable[str] = ()) -> pd.Series | None:
        if not (found := self.columns(role, usual)):
            return None
        self.notes.append(f"The {role} is from column {found[0].name!r}.")
        return found[0]

    def obvious_text(self) -> list[str]:
        """The text column's name, if one is obvious. There is none if vectors stand in for the text."""
        table = self.table
        if self.layout.text or "text" in self.asked:
            return self.layout.text.split()
        # A flattened DataFrame has names such as body.messages.
        named = {
            name_key(name): name
            for name in table.names
            if name_key(name.rpartition(".")[2]) in layouts.TEXT_KEYS
        }
        likely = [name for name in named.values() if table.find(name) is not None] or list(named.values())[:1]
        if len(likely) == 1 or (not likely and self.asked.get("vector")):
            return likely
        only_one = table.named and len(table.names) == 1 and table.keys[0] not in layouts.OTHER_KEYS
        if only_one and pd.api.types.infer_dtype(table.cells.iloc[:, 0]) == "string":
            return table.names
        candidates = ", ".join(map(repr, _shortened(likely or table.names))) or "(none)"
        mend = "" if likely or table.named else " If the file has no header, add one."
        raise ColumnError(f"Name the text column (--text-column) from these: {candidates}.{mend}")

    def beside_text(self, names: Iterable[str]) -> list[str]:
        """Paths to these names beside the text, and beside each object that holds it."""
        steps = self.text_name.split(".")
        holders = [name_key("".join(steps[: depth + 1])) for depth in range(len(steps))]
        paths = (".".join([*steps[:depth], name]) for name in names for depth in range(len(steps)))
        return [path for path in paths if name_key(path) not in holders]

    def turns(self) -> pd.DataFrame:
        if (cells := self.column("text", self.obvious_text())) is None:
            if not self.asked.get("vector"):
                raise SemcacheError("It has no text. Name a text column or a vector column.")
            return pd.DataFrame(index=self.table.cells.index)
        self.text_name = str(cells.name)
        taken = {name_key(name) for names in self.asked.values() for name in names}
        beside = {}
        for name in (*layouts.SYSTEM_FIELDS, *layouts.CONTEXT_FIELDS):
            # An instruction and its input are halves of one request, whichever is the text.
            column = "input" if name == "instruction" == name_key(self.text_name.split(".")[-1]) else name
            for path in self.beside_text([column]):
                if name_key(path) in taken or (values := self.table.find(path)) is None:
                    continue
                beside[name] = values.tolist()
                kind = "system prompt" if name in layouts.SYSTEM_FIELDS else "context"
                self.notes.append(f"Column {values.name!r} is part of the {kind}.")
        rows = [
            last_turn(cell, {name: values[row] for name, values in beside.items()})
            for row, cell in enumerate(cells.tolist())
        ]
        turns = pd.DataFrame(rows, cells.index, Turn._fields)
        unusable = {"": "no text from a user", layouts.REDACTED: "redacted"}
        for text, reason in (unusable | {UNREADABLE: "a chat of Python objects, not JSON"}).items():
            self.table.skip(turns["text"] == text, reason)
        return turns.loc[self.table.cells.index]

    def labels(self) -> pd.Series | None:
        if (cells := self.column("label")) is not None:
            labels = self.categories(cells)
            self.table.skip(labels == "", "no label")
            return labels
        # A column of topics or ratings would make wrong hits look right, so only the user can choose one.
        if likely := self.columns("label", layouts.LABEL_NAMES.split()):
            mend = "Name it as the label column if requests with equal values have the same answer."
            self.notes.append(f"Column {likely[0].name!r} is not used. {mend}")
        return None

    def categories(self, cells: pd.Series) -> pd.Series:
        texts = as_texts(cells)
        distinct = texts.drop_duplicates()
        if distinct.str.normalize("NFKC").str.lower().str.rstrip(".").duplicated().any():
            self.notes.append(f"Column {cells.name!r} spells some values in two ways, which are kept apart.")
        return texts

    def times(self) -> pd.Series | None:
        if (cells := self.column("time", self.layout.time.split())) is None:
            self.notes.append("With no time column, requests keep the order of the rows.")
            return None
        clock = as_texts(cells.dropna().head(100)).str.fullmatch(r"(\d\d?:\d\d[\d:., APMapm]*)?").all()
        if clock and (days := self.table.find("date")) is not None:
            self.notes.append(f"The day is from column {days.name!r}.")
            dates, hours = as_texts(days).str.removesuffix(" 00:00:00"), as_texts(cells)
            cells = (dates + " " + hours).where((dates != "") & (hours != "")).rename(cells.name)
        times = as_seconds(cells)
        vague = "time" not in self.asked and name_key(cells.name) in ("time", "requesttime")
        if vague and times.max() < 1e8 and not times.dropna().is_monotonic_increasing:  # durations?
            self.notes[-1] = f"Column {cells.name!r} is not used: its values do not look like arrival times."
            return None
        return times

    def scopes(self, turns: pd.DataFrame) -> pd.Series | None:
        if self.asked.get("scope") == []:
            return None
        fields = sorted(set().union(*set(turns.get("fields", ()))))
        inside = [f"{self.text_name}.{name}" for name in fields if name_key(name) in layouts.SCOPE_KEYS]
        usual = [*self.beside_text(layouts.SCOPE_NAMES.split()), *self.layout.scope.split(), *inside]
        found = self.columns("scope", usual)
        parts = {f"column {cells.name!r}": self.categories(cells) for cells in found}
        if "system" in turns and (turns["system"] != "").any():
            parts["the system prompt"] = turns["system"]
        if not parts:
            return None
        self.notes.append(f"The scope is from {', '.join(parts)}.")
        if len(parts) == 1:
            return parts.popitem()[1]
        first, *rest = (part.str.replace(r"([|\\])", r"\\\1", regex=True) for part in parts.values())
        return first.str.cat(rest, sep=" | ")

    def costs(self) -> pd.Series | None:
        if (cells := self.column("cost", self.layout.cost.split())) is None:
            return None
        costs = as_costs(cells)
        if missing := costs.isna().sum():
            self.notes.append(f"Requests with no cost, counted as free: {missing:,}.")
        return costs.fillna(0.0)

    def responses(self, turns: pd.DataFrame) -> pd.Series | None:
        if (cells := self.column("response", self.layout.response.split())) is not None:
            return pd.Series([response_text(cell) for cell in cells.tolist()], cells.index)
        if "response" in self.asked or "response" not in turns or (turns["response"] == "").all():
            return None
        self.notes.append("The response is the assistant's last message.")
        return turns["response"]

    def with_context(self, requests: pd.DataFrame) -> pd.DataFrame:
        if threads := self.columns("conversation", self.layout.conversation.split()):
            self.notes.append(f"Conversations are from column {threads[0].name!r}.")
            contexts = self.conversations_so_far(requests, str(threads[0].name))
            requests = requests.loc[contexts.index].assign(context=contexts)
        if count := (requests["context"] != "").sum():
            self.notes.append(f"Requests that can hit only in the same context: {count:,}.")
        return requests if count else requests.drop(columns="context")

    def conversations_so_far(self, requests: pd.DataFrame, thread_name: str) -> pd.Series:
        """A row's context covers the earlier rows of its conversation, skipped ones too: they were said."""
        table = Table(self.every_row)
        said = pd.DataFrame({"text": table.find(self.text_name), "thread": table.find(thread_name)})
        said = requests.combine_first(said.apply(as_texts).assign(context="", response=""))
        if "time" in requests:
            table.skip(
                (said["thread"] == "") & said["time"].isna(), "neither a request nor in a conversation"
            )
            said["time"] = _Reader(table, self.asked).times()
            said = _oldest_first(said.sort_index()).sort_values("time", kind="stable", na_position="first")
        so_far: dict[str, str] = {}
        contexts = {}
        for row in said.itertuples():
            earlier = row.thread and so_far.get(row.thread)
            contexts[row.Index] = digest([earlier, row.context]) if earlier else row.context
            so_far[row.thread] = digest([contexts[row.Index], row.text, row.response])
        return pd.Series(contexts)[said.index.isin(requests.index)]


def _oldest_first(said: pd.DataFrame) -> pd.DataFrame:
    """Messages with equal times run the way that the conversations' other messages do."""
    times = said["time"].astype(float).dropna()
    steps = times.groupby(said["thread"].where(said["thread"] != "")).diff()
    if steps.min() == steps.max() == 0 and times.is_monotonic_decreasing and times.nunique() > 1:
        raise SemcacheError(
            f"It runs newest first, and row {steps.idxmin():,} has the time of the message above it in its "
            "conversation, so either could be the earlier. Sort the rows oldest first."
        )
    return said[::-1] if (steps == 0).any() and np.sign(steps).sum() < 0 else said


def _shortened(names: list[str]) -> list[str]:
    return [" ".join(name.split())[:40] for name in names[:30] if name]
