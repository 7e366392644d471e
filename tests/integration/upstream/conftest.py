import pytest
from support import upstream


@pytest.fixture(scope="session")
def whisper_build():
    return upstream.release_build("whisper")


@pytest.fixture(scope="session")
def archive(whisper_build, tmp_path_factory):
    return upstream.archived(tmp_path_factory.mktemp("archive") / upstream.WHISPER_ARCHIVE, whisper_build)
