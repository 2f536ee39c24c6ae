import pytest

import semcache_lib as sc


@pytest.fixture
def cache():
    return sc.SemanticCache(2, cosine=0.9)
