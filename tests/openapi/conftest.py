import pytest

from tests.openapi.samples import SHARED, load


@pytest.fixture
def spec_from(tmp_path):
    """Reads a spec that is given as data, text or bytes."""
    return lambda content, name="api.json", **options: load(tmp_path / name, content, **options)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "specs").is_dir():
        pytest.skip("Needs the real specs: put the shared folder beside the repository, as ../shared.")
    return SHARED
