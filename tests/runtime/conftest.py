import pytest

from tests import fake_gpu


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A fake GPU with an empty engine cache."""
    monkeypatch.setenv("MSDU_EDGE_CACHE", str(tmp_path / "cache"))
    fake = fake_gpu.install(monkeypatch)
    yield fake
    fake_gpu.uninstall(fake)
