import pytest

from tests.rig.research import write_parts


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("parts"), 120)
