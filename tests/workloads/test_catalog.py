import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from semcache_lib import SemcacheError
from semcache_lib.workloads.catalog import CATALOG, SAMPLES
from semcache_lib.workloads.downloads import File
from semcache_lib.workloads.samples import labelled_pairs

ROWS = {
    "quora-sample": 161_708,
    "nq-sample": 12_367,
    "triviaqa-sample": 20_150,
    "msmarco-sample": 13_817,
    "hotpotqa-sample": 7_405,
    "trec05": 50_000,
    "banking77": 13_083,
    "clinc150": 23_700,
    "bing-covid": 33_871,
}


def read(name):
    return CATALOG[name].read(limit=200_000, seed=0)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_has_all_its_rows_and_no_stray_fields(shared, name):
    texts = read(name)["text"]
    assert len(texts) == ROWS[name]
    assert not texts.str.contains(r"^\s*$|\t\[|^\d+\t|\r$").any()


def test_repeats_and_times_survive(shared):
    assert read("trec05")["text"].nunique() == 42_169
    bing = read("bing-covid")
    assert bing["text"].nunique() == 6_265
    assert bing["time"].is_monotonic_increasing
    assert (bing["time"].min(), bing["time"].max()) == (1_577_836_800, 1_577_836_800 + 30 * 86_400)


@pytest.mark.parametrize(("name", "classes"), [("banking77", 77), ("clinc150", 150 + 1_200)])
def test_grouped_samples_are_shuffled_the_same_way_whatever_the_seed(shared, name, classes):
    requests = read(name)
    assert requests["label"].nunique() == classes
    assert requests["label"].iloc[:100].nunique() > 40
    assert requests.equals(CATALOG[name].read(limit=200_000, seed=1))


def test_duplicates_are_transitive_and_blanks_join_nothing():
    pairs = [("a", "b", 1), ("c", "d", 0), ("c", "b", 1), ("d", None, 1), ("", "e", 1), ("e", " ", 1)]
    requests = labelled_pairs(pairs)
    assert requests["text"].tolist()[:6] == list("abcdcb")
    label = dict(zip(requests["text"], requests["label"], strict=True))
    assert label["a"] == label["b"] == label["c"]
    assert len({label["a"], label["d"], label["e"]}) == 3


def test_only_openly_licensed_text_may_be_published():
    public = {name for name, workload in CATALOG.items() if workload.origin.public_text}
    assert public == {"demo", "banking77", "clinc150", "nq-sample"}


CONTENT = b"one\ntwo\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch, empty_cache):
    monkeypatch.delenv("SEMCACHE_SOURCES", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "queries.txt").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_a_file_is_downloaded_once_and_again_if_damaged(server, tmp_path):
    file = File(f"{server}/queries.txt", SHA256)
    file.fetch().write_bytes(b"damaged")
    assert file.fetch().read_bytes() == CONTENT
    (tmp_path / "queries.txt").unlink()
    assert file.fetch().read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "sha256", "cause"), [("gone.txt", SHA256, "404"), ("queries.txt", "0" * 64, "checksum")]
)
def test_a_failed_download_is_one_line_and_keeps_nothing(server, empty_cache, name, sha256, cause):
    with pytest.raises(SemcacheError, match=rf"^.*{name}.*{cause}.*SEMCACHE_SOURCES.*\Z"):
        File(f"{server}/{name}", sha256).fetch()
    assert not list((empty_cache / "downloads").iterdir())


def test_sources_come_first_and_are_checked(server, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMCACHE_SOURCES", str(tmp_path))
    file = File(f"{server}/nowhere/queries.txt", SHA256)
    assert file.fetch() == tmp_path / "queries.txt"
    (tmp_path / "queries.txt").write_bytes(b"edited")
    with pytest.raises(SemcacheError, match="checksum"):
        file.fetch()
