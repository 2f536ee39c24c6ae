"""What every test shares: offline datasets, and skips that CI turns into failures."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

from semcache_lib.storage import cache_folder

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
if SHARED.is_dir():
    os.environ.setdefault("SEMCACHE_SOURCES", str(SHARED / "workloads"))


@pytest.fixture(scope="session", autouse=True)
def no_earlier_results(tmp_path_factory):
    """Graphs and runs are made afresh. Only downloads and embeddings, which are slow, are shared."""
    folder = tmp_path_factory.mktemp("cache")
    for kind in ("downloads", "embeddings"):
        (folder / kind).symlink_to(cache_folder(kind), target_is_directory=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEMCACHE_CACHE", str(folder))
        yield


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("SEMCACHE_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    require(SHARED.is_dir(), "needs the real samples and conformance traces in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "needs Chromium on PATH")
    return path


@pytest.fixture(scope="session")
def extra():
    """Call it with the module that an extra provides."""
    return lambda module: require(importlib.util.find_spec(module), f"needs the extra that provides {module}")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMCACHE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
