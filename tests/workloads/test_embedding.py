import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import ndtr

import semcache_lib as sc
from semcache_lib import gpu, machine
from semcache_lib.workloads import int8_model, minilm
from semcache_lib.workloads.embedding import (
    DEFAULT_MODEL,
    PRECISIONS,
    OnnxMiniLM,
    SentenceTransformer,
    get_embedder,
)

TEXTS = [
    "How do I reset my password?",
    "how do i RESET my password?",
    "Qu'est-ce qu'un café crème ?",
    "what does 😀 mean",
    "x",
    "",
    "как сбросить пароль",
    "如何重置密码",
    "thanks",
    "thanks!",
    *(f"convert {number} celsius to fahrenheit" for number in range(80)),
    *("word " * count + "cat" for count in (130, 253, 254, 600)),
]


@pytest.fixture(scope="module")
def reference(extra):
    extra("sentence_transformers")
    return SentenceTransformer(DEFAULT_MODEL)


@pytest.fixture(scope="module")
def expected(reference):
    return reference.embed(TEXTS)


@pytest.fixture(params=PRECISIONS)
def embedder(request):
    if request.param != "float32" and not minilm.has_int8_instructions():
        pytest.skip("needs a processor with int8 instructions")
    return get_embedder(precision=request.param)


@pytest.fixture
def machine_with(monkeypatch):
    def pretend(int8=False, device=None):
        monkeypatch.delenv("SEMCACHE_PRECISION", raising=False)
        monkeypatch.setattr(minilm, "has_int8_instructions", lambda: int8)
        monkeypatch.setattr(gpu, "device", lambda: device)

    return pretend


def test_each_precision_agrees_with_sentence_transformers(embedder, reference, expected):
    ours = embedder.embed(TEXTS)
    assert ours.dtype == np.float32
    np.testing.assert_allclose(ours, expected, atol=2e-6 if embedder.precision == "float32" else 2e-4)
    np.testing.assert_allclose(pdist(ours), pdist(expected), atol=3e-4)  # leaves room for larger logs
    assert embedder.blind_spots(TEXTS) == reference.blind_spots(TEXTS)


def test_a_vector_depends_on_neither_its_batch_nor_the_threads(embedder, monkeypatch):
    monkeypatch.setattr(machine, "cpu_count", lambda: 5)
    together = embedder.embed(TEXTS[:70])
    alone = [embedder.embed([text])[0] for text in TEXTS[:70]]
    np.testing.assert_allclose(alone, together, rtol=0, atol=1e-6 if embedder.precision == "float32" else 0)
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-6)
    assert embedder.embed([]).shape == (0, 384)


def test_fresh_and_stored_machine_code_give_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = (
        f"import {get_embedder.__module__} as e; print(e.get_embedder().embed({TEXTS[:20]}).tobytes().hex())"
    )
    fresh, stored = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert fresh == stored


def test_gelu_equals_its_definition():
    values = np.r_[np.linspace(-12, 12, 4001), -1e4, -100, 100, 1e4].astype(np.float32)[None]
    np.testing.assert_allclose(int8_model._gelu(values.copy()), values * ndtr(values), atol=3e-6)


@pytest.mark.parametrize(
    ("int8", "device", "precision"),
    [(True, None, "split-int8"), (False, None, "float32"), (True, "cuda", "float32")],
)
def test_the_default_precision_suits_the_machine(machine_with, monkeypatch, int8, device, precision):
    machine_with(int8, device)
    assert get_embedder().precision == precision
    assert get_embedder("another-model").precision == "float32"
    monkeypatch.setenv("SEMCACHE_PRECISION", "float32")
    assert get_embedder().precision == "float32"


def test_each_precision_keeps_its_own_vectors(embedder, empty_cache, monkeypatch):
    for precision in ("float32", embedder.precision):
        monkeypatch.setenv("SEMCACHE_PRECISION", precision)
        trace = sc.load(TEXTS[:1])
        assert trace.origin.precision == precision
        assert np.array_equal(trace.vectors, get_embedder().embed(TEXTS[:1]))


@pytest.mark.parametrize(
    ("model", "precision", "message"),
    [
        (None, "float16", "Unknown SEMCACHE_PRECISION 'float16'"),
        (None, "split-int8", "needs Linux and a processor"),
        ("another-model", "split-int8", "Only the default model"),
    ],
)
def test_a_precision_that_cannot_be_had_is_refused(machine_with, monkeypatch, model, precision, message):
    machine_with(int8=False)
    monkeypatch.setenv("SEMCACHE_PRECISION", precision)
    with pytest.raises(sc.SemcacheError, match=message):
        sc.load(["hello"], model=model)


def test_a_pickle_names_the_model_and_keeps_its_precision(embedder, machine_with):
    embedder.embed(["started"])
    sent = pickle.dumps(embedder)
    machine_with(int8=embedder.precision == "float32")  # where the default is the other one
    assert len(sent) < 500 and pickle.loads(sent) is embedder


def test_a_pickle_of_another_model_keeps_its_revision(reference):
    sent = pickle.dumps(reference)
    assert len(sent) < 500 and pickle.loads(sent) is pickle.loads(sent)
    assert pickle.loads(sent).identity == reference.identity


def test_a_machine_without_the_instructions_refuses_to_embed(machine_with):
    machine_with(int8=False)
    with pytest.raises(sc.SemcacheError, match="every machine that embeds"):
        OnnxMiniLM("split-int8").embed(["hello"])


@pytest.mark.parametrize(
    "make",
    [lambda: OnnxMiniLM("float32"), lambda: SentenceTransformer(DEFAULT_MODEL)],
    ids=["default", "other"],
)
def test_the_gpus_code_gives_the_same_vectors(reference, expected, monkeypatch, request, make):
    import torch

    device, products, modes = gpu.device() or "cpu", torch.backends.cuda.matmul, set()
    monkeypatch.setattr(gpu, "device", lambda: device)
    monkeypatch.setattr(minilm, "GPU_TOKENS", 512)  # several batches, some with padding
    request.addfinalizer(lambda: setattr(products, "allow_tf32", False))
    products.allow_tf32 = True
    embedder, some = make(), [*range(14), -4, -1]
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: modes.add(products.allow_tf32)):
        np.testing.assert_allclose(embedder.embed([TEXTS[i] for i in some]), expected[some], atol=2e-6)
    assert modes == {False} and products.allow_tf32
    assert embedder.name == DEFAULT_MODEL and embedder.blind_spots(TEXTS) == reference.blind_spots(TEXTS)
    assert embedder.embed([]).shape == (0, 384)


@pytest.mark.parametrize(
    ("template", "first", "second", "blind"),
    [
        ("word " * 253 + "{}", "cat", "dog", False),
        ("word " * 254 + "{}", "cat", "dog", True),
        ("what does {} mean", "😀", "😡", True),
        ("translate {} please", "ช้าง", "ผีเสื้อ", True),
        ("decode {}", "a" * 101, "b" * 101, True),
        ("what does {} mean", "happy", "angry", False),
    ],
    ids=["last token seen", "first token unseen", "emoji", "Thai", "long word", "plain"],
)
def test_blind_spots_are_the_differences_that_the_vector_misses(template, first, second, blind):
    texts = [template.format(first), template.format(second)]
    one, other = get_embedder().embed(texts)
    assert (np.linalg.norm(one - other) < 1e-5) == blind
    assert get_embedder().blind_spots(texts) == ([first, second] if blind else ["", ""])


@pytest.mark.parametrize("word", ["word ", "international" + " " * 90])
def test_a_long_prompts_blind_spot_is_all_that_follows_the_window(word):
    tail = "the rest " * 50_000
    assert get_embedder().blind_spots([word * 254 + tail]) == [tail]


def test_the_default_model_is_one_embedder_by_any_name():
    assert get_embedder("all-MiniLM-L6-v2") is get_embedder(DEFAULT_MODEL) is get_embedder()


def test_a_local_folder_is_used_and_named_without_its_path(reference, tmp_path, empty_cache):
    reference._model.save(str(tmp_path / "mine"), create_model_card=False)
    trace = sc.load(TEXTS[:4], model=tmp_path / "mine")
    assert trace.origin.model == "mine"
    np.testing.assert_allclose(trace.vectors, get_embedder(precision="float32").embed(TEXTS[:4]), atol=2e-6)


def test_a_local_folder_is_known_by_its_content(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "weights").write_bytes(b"1")
    assert get_embedder(tmp_path / "a").identity == get_embedder(tmp_path / "b").identity
    (tmp_path / "b" / "weights").write_bytes(b"2")
    assert get_embedder(tmp_path / "a").identity != get_embedder(tmp_path / "b").identity


def test_another_model_without_the_extra_names_it(tmp_path, empty_cache, monkeypatch):
    for module in ("torch", "sentence_transformers"):
        monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(gpu, "device", lambda: None)
    with pytest.raises(sc.SemcacheError, match="--extra sentence-transformers"):
        sc.load(["hello"], model=tmp_path)


def test_a_folder_with_no_model_is_refused(extra, tmp_path, empty_cache):
    extra("sentence_transformers")
    (tmp_path / "empty").mkdir()
    with pytest.raises(sc.SemcacheError, match="Cannot load empty"):
        sc.load(["hello"], model=tmp_path / "empty")


@pytest.mark.parametrize("model", ["./no-such-folder", "", 3, "not a/valid/name"])
def test_a_bad_model_is_refused(model):
    with pytest.raises(sc.SemcacheError, match="model"):
        sc.load(["hello"], model=model)
