import pickle
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import semcache_lib as sc
from semcache_lib.storage import cache_folder
from semcache_lib.workloads.embedding import DEFAULT_MODEL, OnnxMiniLM, get_embedder
from semcache_lib.workloads.load import fetch

pytestmark = pytest.mark.usefixtures("empty_cache")

VECTORS = np.array([[3.0, 4.0], [0.0, 2.0], [3.0, 4.0]])
UNIT = np.array([[0.6, 0.8], [0.0, 1.0], [0.6, 0.8]], np.float32)


def partitions(trace):
    return trace.points.partitions[trace.point_ids].tolist()


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach the model."""
    asked, embed = [], OnnxMiniLM.embed
    monkeypatch.setattr(OnnxMiniLM, "embed", lambda self, texts: asked.extend(texts) or embed(self, texts))
    return asked


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series])
def test_strings_are_embedded_once_each_and_only_up_to_the_limit(kind, embedded):
    trace = sc.load(kind(["NA", "007", "NA", "past the limit"]), limit=3)
    assert embedded == ["NA", "007"]
    assert trace.texts == ["NA", "007", "NA"]
    assert trace.origin.model == DEFAULT_MODEL and not trace.origin.public_text
    np.testing.assert_allclose(trace.vectors, get_embedder().embed(trace.texts), atol=1e-6)


def test_missing_texts_are_skipped_and_counted_and_odd_ones_cleaned():
    trace = sc.load(["a\0b", None, " ", np.nan, "lone \ud800"])
    assert len(trace) == 2 and trace.texts[0] == "ab"
    assert "3 of 5" in trace.origin.notes[0]


def test_the_guard_parts_texts_that_the_model_cannot_tell_apart():
    texts = [
        "hello",
        "goodbye",
        "I feel 😀",
        "I feel 😡",
        "i feel 😀",
        *("word " * 300 + end for end in "ab"),
    ]
    assert partitions(sc.load(texts)) == [0, 0, 1, 2, 1, 3, 4]
    assert partitions(sc.load(texts, guard=False)) == [0] * 7


def test_scopes_part_requests_even_without_the_guard():
    frame = pd.DataFrame({"q": ["hi", "hi", "hi"], "who": ["x", "y", "x"], "kind": ["a", "b", "c"]})
    trace = sc.load(frame, text_column="q", scope_column="who", label_column="kind", guard=False)
    assert partitions(trace) == [0, 1, 0]
    assert trace.labels.tolist() == ["a", "b", "c"]


def test_a_file_is_named_without_its_path(tmp_path):
    (tmp_path / "log.csv").write_text("query\nfirst\nsecond\nthird\n")
    trace = sc.load(tmp_path / "log.csv", limit=2)
    assert (trace.name, trace.texts) == ("log.csv", ["first", "second"])
    assert str(tmp_path) not in repr(trace.origin)


def test_the_demo_is_synthetic_and_follows_its_seed():
    trace = sc.load(limit=12)
    assert len(trace) == 12 and trace.origin.synthetic
    assert trace.texts[:5] == sc.load("demo", limit=5).texts
    assert trace.texts != sc.load(limit=12, seed=1).texts


def test_a_sample_is_limited_after_its_shuffle(shared):
    assert len(set(sc.load("banking77", limit=20).labels)) > 10
    assert sc.load("nq-sample", limit=2).origin.sample


def test_a_warm_load_does_not_start_the_model(tmp_path):
    (tmp_path / "log.txt").write_text("what is a cache\nwhat is 😀\n", encoding="utf-8")
    (trace,) = fetch(str(tmp_path / "log.txt"))
    script = "import sys, semcache_lib as sc; print(sc.load(sys.argv[1]).points.digest, *sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "log.txt"], text=True).split()
    assert printed[0] == trace.points.digest
    assert not {"onnxruntime", "huggingface_hub", "torch"} & set(printed)


def test_vectors_come_from_arrays_lists_files_and_columns(tmp_path):
    np.save(tmp_path / "vectors.npy", VECTORS)
    frame = pd.DataFrame({"text": list("abc"), "v": list(VECTORS)})
    traces = [sc.load(source) for source in (VECTORS, VECTORS.tolist(), tmp_path / "vectors.npy")]
    for trace in [*traces, sc.load(frame, vector_column="v")]:
        assert np.array_equal(trace.vectors, UNIT)
        assert trace.origin.model is None and "not checked" in trace.origin.notes[-1]
    assert len(sc.load(VECTORS, limit=2)) == 2


def test_a_trace_is_passed_through_or_cut():
    trace = sc.load(VECTORS)
    assert sc.load(trace) is trace
    assert np.array_equal(sc.load(trace, limit=2).vectors, UNIT[:2])


def write_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def test_the_artifacts_texts_run_past_its_vectors(tmp_path):
    path = write_hdf5(tmp_path / "embeds_x.pkl", embeds=-VECTORS, normalized_embeds=UNIT, text=list("aébcd"))
    trace = sc.load(path)
    assert trace.texts == list("aéb") and np.array_equal(trace.vectors, UNIT)
    assert sc.load(path, limit=2).texts == list("aé")


def test_the_artifacts_vectors_are_ours(shared, monkeypatch):
    monkeypatch.setenv("SEMCACHE_PRECISION", "float32")
    theirs = sc.load(shared / "conformance/embeds_nq.pkl", limit=20)
    np.testing.assert_allclose(sc.load(theirs.texts).vectors, theirs.vectors, atol=2e-6)


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        ({"other": UNIT}, "no normalized_embeds"),
        ({"embeds": UNIT, "text": ["a"]}, "3 vectors but 1 texts"),
        ({"embeds": UNIT, "text": [1, 2, 3]}, "Cannot read"),
        ({"embeds": UNIT * np.nan}, "NaN"),
    ],
)
def test_a_bad_hdf5_file_is_refused(tmp_path, datasets, cause):
    with pytest.raises(sc.SemcacheError, match=cause):
        sc.load(write_hdf5(tmp_path / "bad.h5", **datasets))


def test_a_cut_hdf5_file_is_refused(tmp_path):
    path = write_hdf5(tmp_path / "cut.pkl", embeds=np.ones((500, 8)))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(sc.SemcacheError, match=r"Cannot read cut\.pkl"):
        sc.load(path)


def test_pickles_are_refused(tmp_path):
    (tmp_path / "real.pkl").write_bytes(pickle.dumps(VECTORS))
    np.save(tmp_path / "objects.npy", VECTORS.astype(object), allow_pickle=True)
    with pytest.raises(sc.SemcacheError, match="never opened"):
        sc.load(tmp_path / "real.pkl")
    with pytest.raises(sc.SemcacheError, match=r"Cannot read objects\.npy"):
        sc.load(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("quora-sampel", {}, "Did you mean 'quora-sample'"),
        ("missing.csv", {}, "no file"),
        (".", {}, "folder"),
        ("", {}, "Unknown workload"),
        ([], {}, "no requests"),
        (["", " "], {}, "no requests"),
        ([None], {}, "no requests"),
        (["a", 3], {}, "Item 1"),
        ([{"prompt": "a"}], {}, "DataFrame"),
        (None, {}, "Cannot load a NoneType"),
        (np.float32(1), {}, "one number"),
        ([[1, 0], [1]], {}, "differ in length"),
        ([[1, 0], [0, 0]], {}, "zero"),
        ("demo", {"limit": 0}, "limit"),
        ("demo", {"limit": 2.5}, "limit"),
        ("demo", {"seed": -1}, "seed"),
        ("demo", {"text_column": "q"}, "text_column applies"),
        (VECTORS, {"model": "all-mpnet-base-v2"}, "own vectors"),
        (sc.Trace.from_vectors(VECTORS), {"model": "all-mpnet-base-v2"}, "already embedded"),
    ],
)
def test_bad_input_gets_one_line(source, options, cause):
    with pytest.raises(sc.SemcacheError, match=rf"^.*{cause}.*\Z"):
        sc.load(source, **options)


def test_rows_past_the_limit_are_counted():
    assert "Left out the last 3 rows read: past the limit." in sc.load(np.eye(5), limit=2).origin.notes


def test_an_unusable_folder_for_downloads_names_the_mend(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SEMCACHE_CACHE", str(tmp_path / "file"))
    with pytest.raises(sc.SemcacheError, match="Set SEMCACHE_CACHE"):
        cache_folder("downloads")


def test_a_limit_takes_no_more_from_an_iterator():
    vectors = iter(np.eye(9).tolist())
    assert len(sc.load(vectors, limit=5)) == 5 and len(list(vectors)) == 4


def test_a_sparse_matrix_is_refused():
    with pytest.raises(sc.SemcacheError, match="sparse"):
        sc.load(sparse.eye_array(3))
