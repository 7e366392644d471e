import platform

import pytest
from promises import artifacts, homes, releases
from support.hosts import SSE42, cuda, host_file, rocm
from support.tools import unavailable


@pytest.fixture(scope="session")
def first_release():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        unavailable("x86-64 Linux")
    return releases.first_release()


@pytest.fixture
def old(first_release, tmp_path):
    """The first release. It shares the test's home with `new`, but not the cache."""
    return first_release.using(VARIANTKIT_CACHE=tmp_path / "old-cache")


@pytest.fixture
def new():
    return releases.CURRENT


@pytest.fixture(scope="session")
def stored(first_release, tmp_path_factory):
    """Shared by the tests, so one that changes a layout takes a copy with `put`."""
    return artifacts.written_by(first_release, tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    """A directory of host files."""
    directory = tmp_path_factory.mktemp("hosts")
    host_file(directory / "atom.json", SSE42)
    host_file(directory / "turing.json", cuda=cuda("7.5"))
    host_file(directory / "pascal.json", cuda=cuda("6.1"))
    host_file(directory / "pascal-and-turing.json", cuda=cuda("6.1", "7.5"))
    host_file(directory / "gfx1031.json", rocm=rocm("gfx1031"))
    return directory


@pytest.fixture(scope="session")
def lived_in(first_release, stored, hosts, tmp_path_factory):
    return homes.write_lived_in(first_release, stored, hosts, tmp_path_factory.mktemp("lived-in"))


@pytest.fixture
def old_home(lived_in, home):
    """The test's home, as a copy of the one that `homes.write_lived_in` describes."""
    return homes.copy(lived_in, home)
