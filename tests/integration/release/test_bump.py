"""`bump`, on local git repositories."""

import hashlib
import json
import tarfile

import pytest
from support.engines import commit_all, git
from support.github import loopback_github
from support.revisions import in_place_of
from support.tools import vk, vk_json

from variantkit.config.project import Project

pytestmark = pytest.mark.long


@pytest.fixture
def history(tmp_path):
    """A repository, and its four commits from the oldest."""
    upstream = tmp_path / "upstream"
    upstream.mkdir()
    commits = []
    for number in range(4):
        (upstream / "CMakeLists.txt").write_text(f"# {number}\n")
        commits.append(commit_all(upstream))
    return upstream, commits


def write_recipe(project, name, url, commit, more=""):
    (project / "recipes").mkdir(exist_ok=True)
    (project / f"recipes/{name}.toml").write_text(
        f'format = 1\nname = "{name}"\nversion = "1.0"\nrevision = 3\nprograms = ["own"]\nlicenses = ["LICENSE"]\n'
        f'{more}\n[source]\ngit = "{url}"\ncommit = "{commit}"\n'
    )


def pin_of(project, name="own"):
    recipe = Project.load(project).recipe(name)
    return recipe.source.commit, recipe.version, recipe.revision


def test_a_pin_follows_the_newest_final_tag_to_its_commit(history, tmp_path):
    upstream, commits = history
    git(upstream, "tag", "v1.0", commits[0])
    git(upstream, "tag", "--annotate", "--message", "release", "v1.1", commits[1])
    git(upstream, "tag", "v1.2-rc1", commits[2])
    write_recipe(tmp_path, "own", upstream, commits[0])

    assert "source v1.1, release 1.1-1" in vk("bump", "--project", tmp_path, "--dry-run").stdout
    assert pin_of(tmp_path) == (commits[0], "1.0", 3)
    vk("bump", "--project", tmp_path)
    assert pin_of(tmp_path) == (commits[1], "1.1", 1)
    assert not vk_json("bump", "--project", tmp_path)[0]["changed"]


def test_a_pin_between_tags_moves_only_forwards(history, tmp_path):
    upstream, commits = history
    git(upstream, "tag", "v1.1", commits[1])
    write_recipe(tmp_path, "ahead", upstream, commits[2])
    write_recipe(tmp_path, "behind", upstream, commits[0])

    vk("bump", "--project", tmp_path)

    assert pin_of(tmp_path, "ahead") == (commits[2], "1.0", 3)
    assert pin_of(tmp_path, "behind") == (commits[1], "1.1", 1)


def test_a_failing_source_does_not_stop_the_rest(history, tmp_path):
    upstream, commits = history
    git(tmp_path, "init", "--quiet", "empty")
    write_recipe(tmp_path, "absent", tmp_path / "nowhere", commits[0])
    write_recipe(tmp_path, "empty", tmp_path / "empty", commits[0])
    write_recipe(tmp_path, "own", upstream, commits[0])

    done = vk("bump", "--project", tmp_path, "--json", status=1)

    bumps = json.loads(done.stdout)
    assert [(each["changed"], each["failed"]) for each in bumps] == [(False, True), (False, True), (True, False)]
    assert "does not appear to be a git repository" in bumps[0]["summary"]
    assert "Could not bump absent, empty" in done.stderr
    assert pin_of(tmp_path) == (commits[3], "1.0", 4)


@pytest.mark.parametrize(
    ("rebuilds", "kept"),
    [
        ('rebuilds = { haswell = 1, "linux/aarch64/core" = 2 }', {}),
        ("rebuilds = { haswell = 1, cuda12-runtime = 1, cuda12-sm61 = 1 }", {"cuda12-runtime": 1}),
        ('[rebuilds]\n"linux/x86_64/cuda12-runtime" = 2\nhaswell = 1', {"linux/x86_64/cuda12-runtime": 2}),
    ],
)
def test_a_new_source_drops_the_rebuilds_of_all_but_vendor_parts(history, tmp_path, rebuilds, kept):
    upstream, commits = history
    write_recipe(tmp_path, "own", upstream, commits[0], f'runtimes = ["cuda"]\n{rebuilds}')

    vk("bump", "--project", tmp_path)

    assert Project.load(tmp_path).recipe("own").rebuilds == kept
    assert ("rebuilds" in (tmp_path / "recipes/own.toml").read_text()) == bool(kept)


def test_a_pin_moves_to_a_named_version_tag_or_commit(history, tmp_path):
    upstream, commits = history
    for tag, commit in (("v0.9", 0), ("v1.0", 1), ("v1.1", 2), ("v1.2", 3)):
        git(upstream, "tag", tag, commits[commit])
    write_recipe(tmp_path, "own", upstream, commits[1])

    assert "already at 1.0" in vk("bump", "own@1.0", "--project", tmp_path).stdout
    for target, pin in (("1.1", (2, "1.1", 1)), ("v0.9", (0, "0.9", 1)), (commits[1][:8], (1, "0.9", 2))):
        vk("bump", f"own@{target}", "--project", tmp_path)
        assert pin_of(tmp_path) == (commits[pin[0]], *pin[1:])
    assert "has no version, tag or commit '7'" in vk("bump", "own@7", "--project", tmp_path, status=1).stdout


UPSTREAM = "https://github.com/someone/own"


class Packaged:
    """A recipe whose source is version 1.0 in a package, and the index that has the package."""

    def __init__(self, root, upstream):
        self.root, self.index = root, root / "index/own"
        self.index.mkdir(parents=True)
        (root / "recipes").mkdir()
        (root / "recipes/own.toml").write_text(
            f'format = 1\nname = "own"\nupstream = "{UPSTREAM}"\nversion = "1.0"\nprograms = ["own"]\n'
            f'licenses = ["LICENSE"]\n'
            f'[source]\npypi = "own"\nversion = "0.1"\nsha256 = "{self.release("0.1", "1.0")}"\n'
        )
        local = self.index.parent.as_uri()
        self.env = dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"), local)
        self.env |= in_place_of(UPSTREAM, upstream) | {"VARIANTKIT_GITHUB_API": None}

    def release(self, version, carried):
        file = self.index / f"own-{version}.tar.gz"
        (self.root / "CMakeLists.txt").write_text(f"project(own VERSION {carried})\n")
        with tarfile.open(file, "w:gz") as archive:
            archive.add(self.root / "CMakeLists.txt", "top/CMakeLists.txt")
        (self.index / "index.html").write_text(f'<a href="{file.name}">{file.name}</a>')
        return hashlib.sha256(file.read_bytes()).hexdigest()

    def bump(self, *words, status=0):
        done = vk("bump", *words, "--project", self.root, "--json", env=self.env, status=status)
        return json.loads(done.stdout)[0]["summary"]

    @property
    def recipe(self):
        return Project.load(self.root).recipe("own")


def test_a_pin_leaves_its_package_when_upstream_is_ahead_of_that(history, tmp_path):
    upstream, commits = history
    git(upstream, "tag", "v1.0", commits[0])
    git(upstream, "tag", "b70", commits[3])
    own = Packaged(tmp_path, upstream)
    assert own.bump() == f"up to date with {UPSTREAM}"

    git(upstream, "tag", "v1.1", commits[1])
    sha256 = own.release("0.2", "1.1")
    assert own.bump() == "source own 0.2, release 1.1-1"
    assert own.recipe.source.sha256 == sha256

    git(upstream, "tag", "v1.3", commits[2])
    own.release("0.3", "1.2")
    assert own.bump() == "source v1.3, release 1.3-1"
    assert own.recipe.source.model_dump(exclude_none=True) == {
        "git": UPSTREAM,
        "commit": commits[2],
        "submodules": True,
    }


def test_a_pin_is_not_called_current_if_upstream_cannot_be_asked(tmp_path):
    summary = Packaged(tmp_path, tmp_path / "nowhere").bump(status=1)
    assert "Upstream could not be asked, so it may be ahead of 1.0" in summary


def test_a_mirror_of_githubs_api_is_asked_in_place_of_git(history, tmp_path):
    upstream, commits = history
    own = Packaged(tmp_path, upstream)
    with loopback_github() as github:
        own.env |= github.env
        for tag in ("v1.0", "v1.1", "v1.2", "b70"):
            github.publish("someone/own", tag)

        assert own.bump("--dry-run") == "source v1.2, release 1.2-1"
        assert "Upstream has v1.2, but git cannot tell its commit" in own.bump(status=1)
        git(upstream, "tag", "v1.1", commits[1])
        own.bump("own@1.1")

    assert (own.recipe.version, own.recipe.source.commit) == ("1.1", commits[1])


def pin_tls(project, more=""):
    pin = f'file = "openssl-3.6.9-h1_0.conda" # kept\nsha256 = "{"0" * 64}"'
    (project / "variants.toml").write_text(f'[tls]\n{more}\n[tls.packages."linux/x86_64"]\n{pin}\n')


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """A mirror of conda-forge's list, in a directory."""
    builds = [("3.6.9", 0), ("3.6.10", 2), ("3.6.10", 10), ("3.7.0a1", 0), ("4.0.1", 0)]
    records = {
        f"openssl-{version}-h1_{number}.conda": {
            "name": "openssl",
            "version": version,
            "build": f"h1_{number}",
            "build_number": number,
            "sha256": f"{number:064}",
        }
        for version, number in builds
    }
    (tmp_path / "channel/linux-64").mkdir(parents=True)
    (tmp_path / "channel/linux-64/repodata.json").write_text(json.dumps({"packages": {}, "packages.conda": records}))
    monkeypatch.setenv("VARIANTKIT_CONDA_CHANNEL", (tmp_path / "channel").as_uri())


@pytest.mark.usefixtures("channel")
def test_openssl_moves_within_its_major_version_and_each_engine_that_has_it_gets_a_release(history, tmp_path):
    upstream, commits = history
    for name, more in (("own", 'tls_option = "TLS"'), ("unnamed", 'tls_option = "TLS"'), ("plain", "")):
        write_recipe(tmp_path, name, upstream, commits[3], more)
    pin_tls(tmp_path, 'hold = "not yet"')
    assert not any(each["changed"] for each in vk_json("bump", "--project", tmp_path))
    pin_tls(tmp_path)
    before = (tmp_path / "variants.toml").read_text()

    assert "OpenSSL 3.6.10, release 1.0-4" in vk("bump", "--project", tmp_path, "--dry-run").stdout
    assert (tmp_path / "variants.toml").read_text() == before
    vk("bump", "own", "--project", tmp_path)

    pin = Project.load(tmp_path).variants.tls.packages["linux/x86_64"]
    assert (pin.file, pin.sha256) == ("openssl-3.6.10-h1_10.conda", f"{10:064}")
    assert "# kept" in (tmp_path / "variants.toml").read_text()
    assert [pin_of(tmp_path, name)[2] for name in ("own", "unnamed", "plain")] == [4, 4, 3]
    assert not any(each["changed"] for each in vk_json("bump", "--project", tmp_path))


def test_a_source_moves_though_openssl_cannot_be_listed(history, tmp_path):
    upstream, commits = history
    write_recipe(tmp_path, "own", upstream, commits[0], 'tls_option = "TLS"')
    pin_tls(tmp_path)

    done = vk("bump", "--project", tmp_path, "--json", env={"VARIANTKIT_CONDA_CHANNEL": "http://["}, status=1)

    assert [(each["changed"], each["failed"]) for each in json.loads(done.stdout)] == [(True, True)]
    assert pin_of(tmp_path) == (commits[3], "1.0", 4)
