"""The default embedder, against sentence-transformers' defaults.

Neither side uses the cache, and neither is timed starting up. Ours also finds each text's blind spots, as
it does in `load`. The error is the largest over all pairs of texts. The samples are seeded draws of distinct
texts, from workloads that played no part in choosing the arithmetic. The awkward texts are generated: long
ones a word apart, single words, and words of other languages. Needs the sentence-transformers extra.
"""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist
from wordfreq import top_n_list

from semcache_lib.errors import import_extra
from semcache_lib.workloads.catalog import CATALOG
from semcache_lib.workloads.embedding import DEFAULT_MODEL, get_embedder
from semcache_lib.workloads.embedding_cache import TEXTS_PER_SAVE

from .timing import RATIOS, header, ratio_row, row, timed, verdict

SAMPLES = ("nq-sample", "banking77", "bing-covid")
LANGUAGES = ("en", "de", "es", "ru", "ar", "hi", "ja", "zh")
TARGET_RATIO, LARGEST_ERROR = 2, 0.001


def drawn(name: str, count: int) -> list[str]:
    workload = CATALOG[name]
    distinct = workload.read(workload.requests, seed=0)["text"].unique()
    return distinct[np.random.default_rng(0).choice(len(distinct), count, replace=False)].tolist()


def awkward(count: int) -> list[str]:
    """Pairs of texts that differ by their last word."""
    random = np.random.default_rng(0)
    texts: list[str] = []
    while len(texts) < count:
        vocabulary = top_n_list(str(random.choice(LANGUAGES)), 5_000)
        *words, one, other = random.choice(vocabulary, 1 + random.choice([1, 1, 2, 5, 10, 20, 40, 200]))
        texts += [" ".join([*words, one]), " ".join([*words, other])]
    return texts


def run(options: Namespace) -> Iterator[str]:
    count = max(32, int(TEXTS_PER_SAVE * options.share))
    draws = {name: drawn(name, count) for name in SAMPLES} | {"awkward": awkward(count // 4)}
    embedder = get_embedder()
    peer = import_extra("sentence_transformers", "sentence-transformers").SentenceTransformer(DEFAULT_MODEL)

    def ours(texts: list[str]) -> np.ndarray:
        embedder.blind_spots(texts)
        return embedder.embed(texts)

    for embed in (ours, peer.encode):
        embed(awkward(8))
    yield RATIOS
    found, expected = [], []
    for name, texts in draws.items():
        our_time, our_vectors = timed(partial(ours, texts))
        peer_time, peer_vectors = timed(partial(peer.encode, texts))
        found.append(our_vectors)
        expected.append(peer_vectors)
        measure = f"{name}: {len(texts):,} texts in {embedder.precision}"
        yield ratio_row(measure, our_time, "sentence-transformers", peer_time, TARGET_RATIO)

    errors = abs(pdist(np.vstack(found)) - pdist(np.vstack(expected)))
    yield header("Pairs", "Largest error in a distance", "Target")
    yield row(
        f"{len(errors):,}", f"{errors.max():.5f}", verdict(f"{LARGEST_ERROR}", errors.max() <= LARGEST_ERROR)
    )
