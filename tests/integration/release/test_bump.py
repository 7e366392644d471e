"""`bump`, on local git repositories."""

import json

import pytest
from support.engines import commit_all, git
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
