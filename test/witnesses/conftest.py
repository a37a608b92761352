import pytest

from simulating import CACHE


@pytest.fixture(autouse=True, scope="session")
def _triton_cache():
    """What Triton compiles here has no binary, and must stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(CACHE / "triton"))
        yield
