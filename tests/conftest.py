import gc
import os
import runpy
from contextlib import nullcontext
from weakref import WeakValueDictionary

import pytest
from hypothesis import settings

from tests.mock_server import MockServer
from tests.support import REAL_MODEL, STARTUP, save_tiny_model, search_path

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: runs on a GPU or its stand-in, and needs no download")
    os.environ["PYTHONPATH"] = search_path(STARTUP)
    runpy.run_path(str(STARTUP / "sitecustomize.py"))


def pytest_itemcollected(item):
    """A test runs on a GPU by taking "cuda" as a parameter."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    if any(isinstance(value, str) and value == "cuda" for value in parameters):
        item.add_marker("cuda")


def pytest_collection_finish():
    gc.freeze()  # No search for cycles need look through the libraries.


@pytest.fixture(autouse=True)
def no_real_keys(monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(autouse=True)
def gpu(request, monkeypatch):
    """For a test that is marked `cuda`, the machine's own or else a stand-in."""
    if not request.node.get_closest_marker("cuda"):
        yield
        return
    import torch

    from tests.stand_in_gpu import stand_in_gpu

    # With device=auto, agents would share a model with those of tests that see no card.
    monkeypatch.setattr("agents.local.building._in_use", WeakValueDictionary())
    with nullcontext() if torch.cuda.is_available() else stand_in_gpu():
        yield


@pytest.fixture(scope="session")
def real_model():
    """The folder of the downloaded model, which then loads without asking the hub."""
    from huggingface_hub import snapshot_download

    return snapshot_download(REAL_MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("tiny")))


@pytest.fixture
def server():
    with MockServer() as running:
        yield running


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("arena.engine.async_agents._FIRST_PAUSE", 0.002)
