"""The real `datasets` loader, on invented rows in local folders laid out like the hub's repositories."""

import os
import socket
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import semcache_lib as sc
from semcache_lib.workloads.catalog import CATALOG, PAPER_DATASETS

# name: repository, config, text column, the hub's order of splits, the paper's order
LAYOUTS = {
    "eli5": ("sentence-transformers/eli5", "pair", "question", "train", "train"),
    "nq": ("google-research-datasets/nq_open", "nq_open", "question", "train validation", "train validation"),
    "msmarco": ("microsoft/ms_marco", "v2.1", "query", "validation train test", "train validation test"),
    "mmlu": ("cais/mmlu", "all", "question", *["test validation dev auxiliary_train"] * 2),
    "hotpotqa": ("hotpotqa/hotpot_qa", "distractor", "question", *["train validation"] * 2),
    "triviaqa": ("mandarjoshi/trivia_qa", "rc.nocontext", "question", *["train validation test"] * 2),
}


@pytest.fixture(autouse=True)
def sources(extra, tmp_path, monkeypatch, empty_cache):
    extra("datasets")
    monkeypatch.setenv("SEMCACHE_SOURCES", str(tmp_path))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets-cache")
    return tmp_path


def write_parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)


def write_repository(folder, config, rows_by_split):
    inside = "data" if config == "default" else config
    card = f"---\nconfigs:\n- config_name: {config}\n  data_files:\n"
    for split, rows in rows_by_split.items():
        write_parquet(folder / inside / f"{split}-00000-of-00001.parquet", rows)
        card += f"  - {{split: {split}, path: {inside}/{split}-*}}\n"
    (folder / "README.md").write_text(card + "---\n")


def test_every_dataset_of_the_paper_is_covered_here():
    assert set(PAPER_DATASETS) == {*LAYOUTS, "stackoverflow", "quora", "wildchat"}


@pytest.mark.parametrize("name", LAYOUTS)
def test_splits_come_in_the_papers_order_and_the_limit_counts_texts(sources, name):
    repository, config, column, hub_order, paper_order = LAYOUTS[name]
    splits = {
        split: [{"answer": "no", column: text} for text in ("", f"{split} 0", None, f"{split} 1")]
        for split in hub_order.split()
    }
    write_repository(sources / repository, config, splits)
    expected = [f"{split} {row}" for split in paper_order.split() for row in (0, 1)]
    assert sc.load(name).texts == expected
    assert sc.load(name, limit=len(expected) - 1).texts == expected[:-1]


def test_stackoverflow_has_no_card_and_its_label_is_not_an_answer(sources):
    for split in ("test", "train", "validate"):
        folder = sources / "pacovaldez/stackoverflow-questions/data" / f"post_questions_{split}"
        write_parquet(folder / "000.parquet", [{"title": f"{split} title", "body": "<p>", "label": 3}])
    trace = sc.load("stackoverflow")
    assert (trace.texts, trace.labels) == (["train title"], None)


def test_quora_labels_use_pairs_beyond_the_limit(sources):
    pairs = [("a", "b", 0), ("c", "", 0), ("a", "c", 1)]
    rows = [{"sentence1": first, "sentence2": second, "label": label} for first, second, label in pairs]
    write_repository(sources / "sentence-transformers/quora-duplicates", "pair-class", {"train": rows})
    trace = sc.load("quora", limit=3)
    assert trace.texts == ["a", "b", "c"]
    assert trace.labels[0] == trace.labels[2] != trace.labels[1]


def test_wildchat_keeps_english_user_turns_and_guards_follow_ups(sources):
    def conversation(language, *contents):
        turns = [{"content": text, "role": ("user", "assistant")[i % 2]} for i, text in enumerate(contents)]
        return {"model": "any", "conversation": turns, "language": language}

    rows = [
        conversation("English", "sort a list", "so", "and in Python?", "so", ""),
        conversation("French", "bonjour", "salut"),
        conversation("English", "read a file", "so", "and in Python?", "so"),
    ]
    write_repository(sources / "allenai/WildChat-1M", "default", {"train": rows})
    trace = sc.load("wildchat")
    assert trace.texts == ["sort a list", "and in Python?", "read a file", "and in Python?"]
    assert trace.points.partitions[trace.point_ids].tolist() == [0, 1, 0, 2]
    assert sc.load("wildchat", guard=False).point_ids.tolist() == [0, 1, 2, 1]


@pytest.fixture
def hub_calls(monkeypatch):
    """Stands in for the hub, with five rows in every split."""
    calls = []

    def load_dataset(repository, config, **options):
        calls.append({"repository": repository, **options})
        return [{"question": f"question {number}"} for number in range(5)]

    monkeypatch.setattr("huggingface_hub.dataset_info", lambda *_, **__: None)
    monkeypatch.setattr("datasets.load_dataset", load_dataset)
    return calls


def test_the_pinned_revision_and_only_the_needed_columns_are_asked_for(hub_calls):
    sc.load("nq", limit=1)
    (call,) = hub_calls
    assert (call["repository"], call["revision"]) == (LAYOUTS["nq"][0], CATALOG["nq"].hub.revision)
    assert (call["columns"], call["streaming"]) == (["question"], True)


def test_the_hub_is_asked_again_only_for_more_rows_or_after_damage(hub_calls, empty_cache):
    assert [len(sc.load("eli5", limit=limit)) for limit in (3, 3, 2)] == [3, 3, 2]
    assert len(hub_calls) == 1
    assert [len(sc.load("eli5", limit=limit)) for limit in (None, None, 4)] == [5, 5, 4]
    assert len(hub_calls) == 2
    (kept,) = empty_cache.glob("downloads/*")
    kept.write_bytes(kept.read_bytes().replace(b"question 0", b"question X"))
    assert sc.load("eli5").texts[0] == "question 0"
    assert len(hub_calls) == 3


def test_a_copy_without_the_column_is_refused(sources):
    write_repository(sources / "sentence-transformers/eli5", "pair", {"train": [{"title": "a"}]})
    with pytest.raises(sc.SemcacheError, match=r"Cannot read the dataset sentence-transformers/eli5"):
        sc.load("eli5")


UNREACHABLE = """
import semcache_lib as sc
for source, model in [("eli5", None), (["hello"], None)]:
    try:
        sc.load(source, model=model)
    except sc.SemcacheError as error:
        print(error)
"""


def test_an_unreachable_hub_gives_one_line(tmp_path):
    with socket.socket() as never_listens:
        never_listens.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{never_listens.getsockname()[1]}"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        environment |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-c", UNREACHABLE]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    dataset, model = done.stdout.splitlines()
    assert dataset.startswith("Cannot read the dataset sentence-transformers/eli5")
    assert model.startswith("Cannot download the model")
    assert done.stderr == ""
