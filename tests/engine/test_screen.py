"""The screen must pass every close pair, through each of its three products."""

import numpy as np
import pytest
from brute_force import clustered_trace
from scipy.spatial.distance import cdist

from semcache_lib import gpu
from semcache_lib.neighbours import graph, screen


def awkward_vectors(seed):
    """Any size, offset and shape: flat or peaked, with outliers, and with most rows equal."""
    rng = np.random.default_rng(seed)
    dimensions = [1, 2, 17, 130, 384, 3_072][seed % 6]
    vectors = rng.standard_t(rng.choice([1, 30]), (300, dimensions)) / np.arange(1, dimensions + 1) ** (
        seed % 4
    )
    if seed % 5 == 0:
        vectors[:250] = vectors[0]
    return ((vectors + rng.choice([0, 1e4])) * 10.0 ** rng.integers(-20, 20)).astype(np.float32)


@pytest.fixture(params=["float", "integer", "torch"])
def product(request, monkeypatch, extra):
    """Torch runs on the GPU if there is one, and otherwise on the CPU."""
    device = None
    if request.param == "torch":
        extra("torch")
        device = gpu.device() or "cpu"
        monkeypatch.delattr(screen.Screen, "_through_tiles")
    monkeypatch.setattr(gpu, "device", lambda: device)
    for name, value in {"_SAMPLE": 1e9 if request.param == "float" else 200, "_GPU_TILE": 50_000}.items():
        monkeypatch.setattr(screen, name, int(value))


@pytest.mark.parametrize("seed", range(18))
def test_no_close_pair_is_ruled_out(product, seed):
    vectors = awkward_vectors(seed)
    distances, ids = cdist(vectors, vectors), np.arange(300, dtype=np.int32)
    for radius in np.quantile(distances[distances > 0], [0, 0.02, 0.6]) * (1 + 1e-7):
        passed = np.zeros(distances.shape, bool)
        for ones, others in screen.Screen(vectors, radius).candidates(ids[::-1].copy(), ids):
            passed[ones, others] = True
        assert passed[distances < radius].all()


def test_every_product_finds_the_same_graph_and_rechecks_few_other_pairs(product):
    points = clustered_trace(0, 1_500, dimensions=96).points
    close = cdist(points.vectors, points.vectors).astype(np.float32) < np.float32(0.6)
    built, ids = graph.build_graph(points, 0.6), np.arange(len(points), dtype=np.int32)
    assert (
        len(built.points) == close.sum() and close[np.repeat(ids, np.diff(built.starts)), built.points].all()
    )
    candidates = screen.Screen(points.vectors, 0.6).candidates(ids, ids)
    assert sum(len(ones) for ones, _ in candidates) < 2 * close.sum()


def test_the_largest_codes_do_not_saturate():
    codes = np.array([[1] * 1024, [255] * 1024], np.uint8)
    expected = 127**2 * 1024 * np.array([[1, -1], [-1, 1]])
    for multiply in (screen._integer_product, screen._float_product):
        assert np.array_equal(multiply(codes, codes.T.copy()), expected)
