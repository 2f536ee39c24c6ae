"""The GPU.

Neither side is timed starting up, and nothing is cached. The graphs are at distance 0.9.
"""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import pdist

import semcache_lib as sc
from semcache_lib import gpu
from semcache_lib.neighbours.graph import build_graph
from semcache_lib.workloads.embedding import DEFAULT_MODEL, get_embedder

from .scale import DIMENSIONS, DISTANCE, SPREAD
from .timing import duration, header, row, timed, verdict


def run(options: Namespace) -> Iterator[str]:
    if not gpu.device():
        yield "\nNot run: it needs a CUDA GPU and the sentence-transformers extra."
        return
    import sentence_transformers
    import torch

    yield f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}."
    yield header("Measure", "Ours", "Peer", "Ratio", "Agreement")
    trace = sc.load("quora-sample", limit=round(100_000 * options.share))
    texts, peer = (
        list(dict.fromkeys(trace.texts or [])),
        sentence_transformers.SentenceTransformer(DEFAULT_MODEL),
    )
    peer.encode(texts[:64])
    get_embedder().embed(texts[:64])
    (ours, found), (theirs, expected) = (
        timed(partial(f, texts)) for f in (get_embedder().embed, peer.encode)
    )
    error = abs(pdist(found[:4_000]) - pdist(expected[:4_000])).max()
    yield row(
        f"Embedding {len(texts):,} texts",
        duration(ours),
        f"sentence-transformers on the GPU, {duration(theirs)}",
        f"{theirs / ours:.1f}",
        verdict(f"distances within {error:.0e}", error < 0.001),
    )

    scattered = np.random.default_rng(0).standard_normal((3 * len(trace), DIMENSIONS), np.float32) * SPREAD
    for name, points in (
        ("quora-sample", trace.points),
        ("synthetic", sc.Trace.from_vectors(scattered).points),
    ):
        sides = []
        for device in (gpu.device(), None):
            with patch.object(gpu, "device", return_value=device):
                build_graph(trace[:6_000].points, DISTANCE)
                sides.append(timed(partial(build_graph, points, DISTANCE)))
        (ours, found), (theirs, expected) = sides
        yield row(
            f"The graph of {len(points):,} points, {name}",
            duration(ours),
            f"ours on the CPU, {duration(theirs)}",
            f"{theirs / ours:.1f}",
            verdict(f"the same {len(found.points):,} pairs", all(map(np.array_equal, found, expected))),
        )
