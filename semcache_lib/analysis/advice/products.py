"""One threshold in each product's own unit, with what it would do under the policies that product offers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from .replays import Setup
from .rule import Rule

_REDIS_POLICIES = {"LRU": "allkeys-lru", "LFU": "allkeys-lfu", "Random": "allkeys-random"}
_GPTCACHE_POLICIES = {"LRU": "LRU", "LFU": "LFU", "FIFO": "FIFO", "Random": "RR"}
_OUR_GUARD = "Give each request its scope=, and each follow-up its context=."

_REDISVL = """\
from redisvl.extensions.cache.llm import SemanticCache
from redisvl.utils.vectorize import HFTextVectorizer

vectorizer = HFTextVectorizer({model!r})
cache = SemanticCache(distance_threshold={distance_threshold}, ttl={ttl}, vectorizer=vectorizer)
# redis.conf: {redis}"""
_LANGCHAIN = """\
from langchain_huggingface import HuggingFaceEmbeddings
from langchain_redis import RedisSemanticCache

embeddings = HuggingFaceEmbeddings(model_name={model!r})
cache = RedisSemanticCache(embeddings, distance_threshold={distance_threshold}, ttl={ttl})
# redis.conf: {redis}"""
_LITELLM = """\
litellm_settings:
  cache: true
  cache_params:
    type: redis-semantic
    similarity_threshold: {similarity_threshold}
    redis_semantic_cache_embedding_model: embedder  # in model_list, serving {model!r}{yaml_ttl}
# redis.conf: {redis}"""
_GPTCACHE = """\
from gptcache import Config, cache
from gptcache.manager import manager_factory
from gptcache.similarity_evaluation import SearchDistanceEvaluation

eviction = dict(max_size={capacity}, clean_size=1, eviction={gptcache!r})
index = dict(dimension={dimensions})
cache.init(
    embedding_func=embed,  # your function, which must give unit vectors from {model!r}
    data_manager=manager_factory("sqlite,faiss", vector_params=index, eviction_params=eviction),
    similarity_evaluation=SearchDistanceEvaluation(),
    config=Config(similarity_threshold={similarity_threshold}),
)"""
_OURS = """\
import semcache_lib as sc

cache = sc.SemanticCache({capacity}, cosine={cosine}, policy={policy!r}{our_ending}"""


class Product(NamedTuple):
    name: str
    code: str
    setting: str
    unit: str
    remark: str = "Redis limits bytes, not entries, and only approximates LRU and LFU."
    policies: Sequence[str] = tuple(_REDIS_POLICIES)  # none for all of ours
    expiry: str | None = None  # "fixed" or "sliding", if it has a TTL
    unlimited: bool = True  # whether it can run with no limit on its size
    guarded: bool = False  # whether it keeps apart conversations, and text that the model cannot see

    def value(self, cosine: float) -> float:
        values = {"cosine": cosine, "1 - cosine": 1 - cosine, "(1 + cosine) / 2": (1 + cosine) / 2}
        return round(values[self.unit], 6)


PRODUCTS = (
    Product("RedisVL", _REDISVL, "distance_threshold", "1 - cosine", expiry="sliding"),
    Product("LangChain", _LANGCHAIN, "distance_threshold", "1 - cosine", expiry="sliding"),
    Product("LiteLLM", _LITELLM, "similarity_threshold", "cosine", expiry="fixed"),
    Product(
        "GPTCache",
        _GPTCACHE,
        "similarity_threshold",
        "(1 + cosine) / 2",
        remark="That holds for faiss with SearchDistanceEvaluation. By default it evicts a fifth at a time.",
        policies=tuple(_GPTCACHE_POLICIES),
        unlimited=False,
    ),
    Product("sc.SemanticCache", _OURS, "cosine", "cosine", _OUR_GUARD, (), unlimited=False, guarded=True),
)


class Settings(NamedTuple):
    product: str
    unit: str
    values: dict[str, Any]
    code: str  # empty if the budget holds under none of its policies, or needs a guard that it lacks
    remark: str
    policies: pd.DataFrame


def settings(
    product: Product, rule: Rule, advised: Setup, budget: float, ours: Sequence[str], needs_guard: bool
) -> Settings:
    replays, origin = rule.replays, rule.replays.trace.origin
    ttl = advised.ttl if product.expiry else None
    base = advised._replace(ttl=ttl, sliding=ttl is not None and product.expiry == "sliding")
    setups = [base._replace(policy=name) for name in product.policies or ours]
    if product.unlimited:
        setups.append(base._replace(policy="LRU", capacity=None))
    replays.prepare(setups)
    holding = [setup for setup in setups if rule.holds(setup, budget)]
    table = pd.DataFrame(
        {
            "policy": setup.policy if setup.capacity else "No limit",
            "hit_rate": replays.hit_rate(setup),
            "false_hit_rate": rule.rate(setup, replays.later).rate,
            "shown_within_budget": setup in holding,
        }
        for setup in setups
    )
    remark = product.remark
    if advised.ttl is not None:
        expiry = f"Its TTL is {product.expiry}" if product.expiry else "It has no TTL"
        remark = f"{remark} {expiry}, and these figures allow for that.".strip()
    if not holding or advised.cosine is None:
        return Settings(product.name, product.unit, {}, "", remark, table)

    if needs_guard and not product.guarded:
        remark += (
            " Its threshold alone is not enough for this log. The table holds only if you keep apart"
            " conversations, and text that the model cannot see, and then set"
            f" {product.setting} to {product.value(advised.cosine)}."
        )
        return Settings(product.name, product.unit, {}, "", remark, table)

    best = max(holding, key=lambda s: (bool(s.capacity), s.policy == advised.policy, replays.hit_rate(s)))
    seconds = None if ttl is None else math.ceil(ttl)
    values = {
        product.setting: product.value(advised.cosine),
        "capacity": best.capacity,
        "policy": best.policy if best.capacity else None,
        "ttl": seconds,
    }
    redis = f"maxmemory-policy {_REDIS_POLICIES.get(best.policy)}, with maxmemory for {best.capacity} entries"
    code = product.code.format(
        **values,
        model=origin.model or "THE MODEL THAT MADE YOUR VECTORS",
        our_ending=f", model={origin.model!r})" if origin.model else ")  # give each query its own vector=",
        dimensions=replays.trace.points.vectors.shape[1],
        gptcache=_GPTCACHE_POLICIES.get(best.policy),
        redis=redis if best.capacity else "no maxmemory",
        yaml_ttl=f"\n    ttl: {seconds}" if seconds else "",
    )
    return Settings(product.name, product.unit, values, code, remark, table)
