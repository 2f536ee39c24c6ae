"""Past a limit the refusal is one line, and `limit=` reaches the beginning of a source that is too large."""

import gzip
import itertools
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

import semcache_lib as sc
from semcache_lib import memory
from semcache_lib.errors import SemcacheError, TooLargeError
from semcache_lib.workloads import limits, logs
from semcache_lib.workloads.logs import read_log

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def long_log(folder, suffix, **columns):
    """Over the 1 MB that is read at a time, with line breaks in its cells and every third text blank."""
    texts = [f'"{row}"\n{"x" * 3_000}\nend' if row % 3 else "" for row in range(1_500)]
    WRITERS[suffix](pd.DataFrame({"query": texts, "id": range(1_500), **columns}), folder / f"log.{suffix}")
    return folder / f"log.{suffix}", [text for text in texts if text]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_limit_reads_only_the_beginning(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(logs, "_SPARE_ROWS", 5)
    path, texts = long_log(tmp_path, suffix)
    log = read_log(path, limit=100)
    assert 100 < len(log.requests) < len(texts)
    assert log.requests.text.tolist() == texts[: len(log.requests)]
    assert log.notes[-1].startswith("Only the first")


@pytest.mark.parametrize("suffix", WRITERS)
def test_the_earliest_requests_are_found_anywhere_unless_the_log_is_too_large(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(logs, "_SPARE_ROWS", 5)
    path, texts = long_log(tmp_path, suffix, timestamp=1_700_000_000 - np.arange(1_500))
    assert read_log(path, limit=10).requests.text[0] == texts[-1]
    monkeypatch.setattr(limits, "MAX_ROWS", 1_400)
    assert "may hold earlier requests" in read_log(path, limit=10).notes[-1]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_mistake_is_named_even_if_the_log_is_too_large(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(logs, "_SPARE_ROWS", 5)
    monkeypatch.setattr(limits, "MAX_ROWS", 1_400)
    path, _ = long_log(tmp_path, suffix, intent="a", price="free")
    with pytest.raises(SemcacheError, match="Did you mean 'intent'"):
        read_log(path, limit=10, label_column="intnet")
    with pytest.raises(SemcacheError, match="not an amount"):
        read_log(path, limit=10, cost_column="price")


def test_a_header_settles_a_mistyped_column_but_json_may_bring_one_later(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_SPARE_ROWS", 5)
    path, _ = long_log(tmp_path, "csv", intent="a")
    path.write_bytes(path.read_bytes() + b"\xff")  # reading this far would be another error
    with pytest.raises(SemcacheError, match="Did you mean 'intent'"):
        read_log(path, limit=10, label_column="intnet")
    path, _ = long_log(tmp_path, "jsonl")
    path.write_text(path.read_text() + '{"query": "last", "intent": "a"}')
    assert read_log(path, limit=10, label_column="intent").requests.text.tolist() == ["last"]


def test_a_json_document_is_not_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_SPARE_ROWS", 5)
    pd.DataFrame({"query": ["x" * 3_000] * 1_000}).to_json(tmp_path / "log.json", orient="records", indent=1)
    assert len(read_log(tmp_path / "log.json", limit=10).requests) == 1_000


def test_parquet_is_measured_with_its_repeats_unpacked(tmp_path, monkeypatch):
    pd.DataFrame({"query": ["x" * 1_000] * 5_000}).to_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    with pytest.raises(TooLargeError, match="GB unpacked"):
        read_log(tmp_path / "log.parquet")


def test_every_source_has_the_limit_on_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 4)
    vectors = np.eye(5)
    np.save(tmp_path / "a.npy", vectors)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["embeds"] = vectors
    with pytest.raises(TooLargeError, match="limit of 4 rows"):
        sc.Trace.from_vectors(vectors)
    texts = pd.DataFrame({"text": list("abcde")})
    for source in (
        vectors,
        vectors.tolist(),
        tmp_path / "a.npy",
        tmp_path / "a.h5",
        texts,
        itertools.repeat("a"),
        "demo",
    ):
        with pytest.raises(TooLargeError, match="limit of 4 rows"):
            sc.load(source)
    for source in (vectors, vectors.tolist(), tmp_path / "a.npy", tmp_path / "a.h5"):
        assert np.array_equal(sc.load(source, limit=3).vectors, vectors[:3])


def test_long_texts_and_wide_vectors_are_refused():
    texts = ["a", "b" * 1_000_001]
    for make in (
        sc.load,
        lambda given: sc.load(pd.DataFrame({"text": given})),
        lambda given: sc.Trace.from_vectors(np.eye(2), given),
    ):
        with pytest.raises(TooLargeError, match=r"Request 1 .* 1,000,001 characters"):
            make(texts)
    with pytest.raises(TooLargeError, match="8,193 dimensions"):
        sc.load(np.ones((2, 8_193)))


def test_only_distinct_vectors_need_room(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1_000_000)
    assert len(sc.load(np.ones((1_000, 500))).points) == 1
    with pytest.raises(TooLargeError, match="1,000 distinct vectors"):
        sc.load(np.random.default_rng(0).normal(size=(1_000, 500)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    np.save(folder / "near.npy", 1 + 0.05 * rng.normal(size=(20_000, 32)))
    huge = np.lib.format.open_memmap(folder / "huge.npy", "w+", np.float32, (1_900_000, 512))  # mostly a hole
    huge[:100] = rng.normal(size=(100, 512))
    (folder / "huge.csv.gz").write_bytes(
        gzip.compress(b"vector,note\n") + gzip.compress(b"1 2,ab\n" * 10**6) * 300
    )
    return folder


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize(
    ("arguments", "status", "last_line"),
    [
        ("near.npy --policies LRU,UpperBound", 0, "1 say why"),
        ("huge.npy --policies LRU", 1, "--limit"),
        ("huge.npy --policies LRU --limit 100", 0, "Wrote 1 rows"),
        ("huge.csv.gz --vector-column vector --policies LRU", 1, "--limit"),
        ("huge.csv.gz --vector-column vector --policies LRU --limit 100", 0, "Wrote 1 rows"),
    ],
)
def test_under_ulimit_there_is_a_result_or_one_line(files, empty_cache, arguments, status, last_line):
    program = "import sys; from semcache_lib.cli import main; sys.exit(main())"
    words = f"sweep {arguments} --distances 0.9 --capacities 10 --out out.csv".split()
    limited = ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh", sys.executable, "-c", program, *words]
    done = subprocess.run(limited, cwd=files, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert last_line in (done.stderr + done.stdout).splitlines()[-1]
