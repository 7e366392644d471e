import pytest
from support.wine import running_wine


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with running_wine(tmp_path_factory.mktemp("wine")) as running:
        yield running
