import platform
from contextlib import ExitStack
from functools import cache, cached_property

import pytest
from promises import artifacts, homes, releases
from promises.artifacts import NO_PASSWORD
from support.hosts import SSE42, cuda, host_file, rocm
from support.tools import unavailable


@pytest.fixture(params=releases.long_cases(releases.FIRST, releases.SECOND))
def commit(request):
    """The released commit that writes the test's data."""
    return request.param


@pytest.fixture(scope="session")
def of_commit(hosts, tmp_path_factory):
    """Makes each commit's command, artifacts and home on first use, and shares them between the tests."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        unavailable("x86-64 Linux")

    class Shared:
        def __init__(self, commit):
            self.commit, self.directory = commit, tmp_path_factory.mktemp(commit)
            self.tree = releases.source_tree(commit)
            self.python = releases.python_with(self.tree, self.directory / "venv")
            self.command = servers.enter_context(releases.released(self.tree, self.python))

        @cached_property
        def stored(self):
            return artifacts.written_by(self.commit, self.command, self.tree, self.python, self.directory)

        @cached_property
        def lived_in(self):
            return homes.write_lived_in(self.command, self.stored, hosts, self.directory / "lived-in")

    with ExitStack() as servers:
        yield cache(Shared)


@pytest.fixture
def tree(of_commit, commit):
    """The released commit's files."""
    return of_commit(commit).tree


@pytest.fixture
def old(of_commit, commit, tmp_path):
    """The released commit. It shares the test's home with `new`, but not the cache."""
    return of_commit(commit).command.using(VARIANTKIT_CACHE=tmp_path / "old-cache", **NO_PASSWORD)


@pytest.fixture
def new():
    return releases.CURRENT.using(**NO_PASSWORD)


@pytest.fixture
def stored(of_commit, commit):
    """Shared by the tests, so one that changes a layout takes a copy with `put`."""
    return of_commit(commit).stored


@pytest.fixture
def old_home(of_commit, commit, home):
    """The test's home, as a copy of the one that `homes.write_lived_in` describes."""
    return homes.copy(of_commit(commit).lived_in, home)


@pytest.fixture
def repository(tmp_path):
    """A place for `stored.put`."""
    return tmp_path / "repository"


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    """A directory of host files."""
    directory = tmp_path_factory.mktemp("hosts")
    host_file(directory / "opteron.json", ["sse", "sse2"])
    host_file(directory / "atom.json", SSE42)
    host_file(directory / "turing.json", cuda=cuda("7.5"))
    host_file(directory / "pascal.json", cuda=cuda("6.1"))
    host_file(directory / "pascal-and-turing.json", cuda=cuda("6.1", "7.5"))
    host_file(directory / "gfx1031.json", rocm=rocm("gfx1031"))
    return directory
