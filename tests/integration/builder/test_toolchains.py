"""Which toolchain an install takes, what it says first, and how it fetches one."""

import asyncio
import re
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import channels, engines, releases, toolkits
from support.hosts import cuda, host_file
from support.terminal import on_terminal
from support.tools import BUILD_CACHE, REPOSITORY, in_mount, need, run, vk, vk_json

from variantkit.errors import BuildError, VariantkitError
from variantkit.reporter import SILENT
from variantkit.toolchains.conda import solve_for

pytestmark = pytest.mark.long

HOSTS = REPOSITORY / "tests/cases/hosts"


def downloads(selected):
    return [each["what"] for each in selected["cost"]["downloads"] if "source" not in each["what"]]


@pytest.fixture
def channel(tmp_path):
    return channels.channel(tmp_path / "channel")


@pytest.fixture
def project(tmp_path):
    return channels.with_small_toolchain(engines.standin_project(tmp_path / "project"))


@pytest.fixture
def nvcc(tmp_path):
    return toolkits.cuda(tmp_path / "cuda")


def changed_nvcc(env, first):
    toolkits.program(env["CUDACXX"], shutil.which("nvcc"), first)
    return env


def test_tools_that_can_do_the_job_are_used_where_they_lie(nvcc, tmp_path):
    card = releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "61"}
    selected = vk_json("select", "whisper", "--cpu", "x64", env=nvcc | card)
    assert (selected["gpu_parts"], downloads(selected)) == (["cuda12-sm61"], [])


@pytest.mark.parametrize(
    "fault",
    [
        '[ "$1" != --list-gpu-code ] || exec echo sm_90\n',
        '[ "$1" != -ccbin ] || { echo "error: unsupported GNU version" >&2; exit 1; }\n',
    ],
    ids=["cannot target the card", "refuses the compiler"],
)
def test_a_toolkit_that_cannot_gives_way_in_select_and_doctor(nvcc, tmp_path, fault):
    env = changed_nvcc(nvcc, fault) | releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "61"}

    selected = vk_json("select", "whisper", "--cpu", "x64", env=env)

    assert (selected["gpu_parts"], downloads(selected)) == (["cuda12-sm61"], ["a C++ compiler", "CUDA 12.9"])
    assert "usable with cuda12-sm61" in vk("doctor", env=env).stdout
    assert "--toolchain portable" in vk("select", "whisper", "--toolchain", "host", env=env).stderr
    assert "--offline fetches nothing" in vk("select", "whisper", "--gpu", "cuda", "--offline", env=env, status=3).text


def test_a_newer_toolkit_serves_this_machine_but_not_one_that_select_spoke_for(nvcc, tmp_path):
    env = changed_nvcc(nvcc, '[ "$1" != --version ] || exec echo "release 13.0, V13.0.1"\n')
    card = releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "86"}
    here = vk_json("select", "whisper", "--cpu", "x64", env=env | card)
    assert (here["gpu_parts"], downloads(here)) == (["cuda13-sm86"], [])
    assert "usable with cuda13-sm86" in vk("doctor", env=env | card).stdout

    host = host_file(tmp_path / "host.json", cuda=cuda("8.6", driver="13.0"))
    elsewhere = vk_json("select", "whisper", "--host", host, env=env)
    assert "cuda12-sm86" in elsewhere["cost"]["compiles"]
    assert elsewhere["gpu_parts"] == ["cuda12-sm86"]


@pytest.mark.parametrize(("version", "is_used"), [("13.2.78", False), ("13.2.86", True)])
def test_a_toolkit_that_miscompiles_gives_way_or_is_refused(nvcc, tmp_path, version, is_used):
    env = changed_nvcc(nvcc, f'[ "$1" != --version ] || exec echo "release 13.2, V{version}"\n')
    env |= releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "86"}

    selected = vk_json("select", "whisper", "--cpu", "x64", env=env)

    if is_used:
        assert (selected["gpu_parts"], downloads(selected)) == (["cuda13-sm86"], [])
        return
    assert (selected["gpu_parts"], downloads(selected)[-1]) == (["cuda12-sm86"], "CUDA 12.9")
    for status, *command in ((1, "build", "--out", tmp_path / "out"), (3, "select", "--toolchain", "host")):
        refusal = " ".join(vk(*command, "whisper", "--gpu", "cuda", env=env, status=status).text.split())
        assert re.search(r"13\.2\.78 is not used to build.*https://.*13\.2\.86 or later.*toolchain portable", refusal)


def test_a_toolkit_too_new_for_the_driver_gives_way(nvcc, tmp_path):
    env = changed_nvcc(nvcc, '[ "$1" != --version ] || exec echo "release 14.0, V14.0.1"\n')
    card = releases.cuda_driver(tmp_path) | {"STANDIN_CARDS": "86"}
    selected = vk_json("select", "whisper", "--cpu", "x64", env=env | card)
    assert (selected["gpu_parts"], downloads(selected)[-1]) == (["cuda12-sm86"], "CUDA 12.9")


@pytest.mark.parametrize("host", sorted(HOSTS.glob("*.json")), ids=lambda path: path.stem)
def test_select_fits_a_small_terminal_and_agrees_with_install(host, tmp_path):
    status, lines = on_terminal("select", "whisper", "--host", host)

    assert status == 0
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    rows = dict(re.findall(r"(?m)^(gpu|compile|not here) +(.*(?:\n {4,}.*)*)", "\n".join(lines)))
    if " is free" in " ".join(rows.get("not here", "").split()):
        assert shutil.disk_usage(tmp_path).free < 12e9
    elif '"x86_64"' in host.read_text():
        assert rows["gpu"] == "none" or rows["gpu"].split()[0] in re.split(r"[,;\s]+", rows["compile"])
    elif rows["gpu"] != "none":
        assert "cannot install" in rows["not here"]


def test_verbose_names_every_part():
    request = ["select", "whisper", "--host", HOSTS / "gtx1070.json"]
    named = set(re.split(r"[,:\s]+", vk(*request, "--verbose").stdout))
    assert {each["part"] for each in vk_json(*request)["rejected"]} <= named


@pytest.mark.parametrize(
    ("mount", "said"),
    [
        ("mount -t tmpfs none /sys/fs/cgroup && echo 4000000000 > /sys/fs/cgroup/memory.max", "6.0 GB of memory"),
        ('mkdir -p "$VARIANTKIT_CACHE" && mount -t tmpfs -o size=400m none "$VARIANTKIT_CACHE"', "is free"),
    ],
    ids=["memory", "disk"],
)
def test_a_shortage_is_found_before_anything_is_fetched(tmp_path, mount, said):
    no_swap = "mount --bind /dev/null /proc/meminfo"
    host = host_file(tmp_path / "host.json", vulkan={"devices": [{}]})
    install = [sys.executable, "-m", "variantkit", "install", "whisper", "--gpu", "vulkan", "--host", host]
    done = in_mount(f"{mount} && {no_swap}", *install, status=3)
    assert said in done.stderr
    assert "To download" not in done.stderr


def test_a_terminal_is_asked_before_a_large_download(project, tmp_path, home):
    channels.with_small_toolchain(project, megabytes=1500)
    install = ["install", "qwentts", "--project", project, "--toolchain", "portable"]
    env = {"VARIANTKIT_CONDA_CHANNEL": (tmp_path / "no-channel").as_uri()}

    status, lines = on_terminal(*install, typed="n\n", env=env)

    assert status == 1
    assert re.search(r"To download: a C\+\+ compiler \(1\.5 GB\).*Download 1\.5 GB\?.*declined", " ".join(lines))
    assert not home.exists()
    for typed, flags in (("\n", []), ("n\n", ["--yes"])):
        assert "could not be installed" in " ".join(on_terminal(*install, *flags, typed=typed, env=env)[1])
    assert "could not be installed" in vk(*install, input="n\n", env=env, status=1).stderr


def test_offline_refuses_a_registry_and_select_says_what_it_would_lack():
    assert "needs llama's source" in vk_json("select", "llama", "--offline")["obstacle"]
    done = vk("install", "whisper", "--from", "localhost:1/engines", "--offline", status=2)
    assert "--offline fetches nothing" in done.stderr


def test_two_fetches_at_once_share_one_toolchain_and_a_killed_one_is_redone(project, channel):
    fetch = ["toolchain", "portable", "--project", project]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: vk(*fetch, env=channel), range(2))
    assert (first.stderr + second.stderr).count("Installing") == 1
    prefix = Path(vk_json(*fetch, env=channel)["prefix"])

    for written_last in ("variantkit-ready", "bin/fetched-cc"):
        (prefix / written_last).unlink()

    assert "Installing" in vk(*fetch, env=channel).stderr
    run(prefix / "bin/fetched-cc", "--version")


def test_a_package_that_is_not_what_the_channel_lists_is_refused(project, channel, tmp_path):
    with next(tmp_path.glob("channel/*/*.bz2")).open("ab") as package:
        package.write(b"\0")
    assert "has digest" in vk("toolchain", "portable", "--project", project, env=channel, status=4).stderr
    assert not list(tmp_path.glob("cache/**/fetched-*"))


@pytest.mark.builds
def test_only_the_level_that_an_old_compiler_cannot_build_takes_a_fetched_one(project, channel, tmp_path):
    """The stand-in engine's core and baseline come from a compiler that knows no AVX."""
    old = tmp_path / "old/cc"
    toolkits.program(old, shutil.which("cc"), 'case "$*" in *-mavx*) exit 1;; esac\n')
    env = engines.ALLOW_LOCAL_SUBMODULES | {"CC": old}
    install = ["install", "qwentts", "--project", project, "--host", host_file(tmp_path / "host.json")]

    without = vk(*install, env=env | {"VARIANTKIT_CONDA_CHANNEL": (tmp_path / "no-channel").as_uri()})
    assert "Not building haswell" in without.stderr
    assert re.search("cpu +sse42", without.stdout)

    done = vk(*install, env=env | channel)
    assert "To compile: haswell;" in done.stderr
    assert re.search("cpu +haswell", done.stdout)


@pytest.mark.builds
def test_under_auto_a_route_that_fails_gives_way_to_the_next_runtime(project, channel, standin, nvcc, tmp_path):
    need("glslc")
    (project / "variants.toml").write_text('[runtimes.vulkan]\noldest_toolkit = "239"\nstep_megabytes = 0\n')
    host = host_file(tmp_path / "host.json", cuda=cuda("6.1"), vulkan={"devices": [{}]})
    env = standin[1] | channel | changed_nvcc(nvcc, "exit 1\n")
    install = ["install", "qwentts", "--project", project, "--cpu", "x64", "--host", host]

    done = vk(*install, env=env)

    assert re.search(r"gpu +vulkan\n.*not used +cuda12-sm61: .*not-in-the-channel", done.stdout, re.DOTALL)
    assert "not-in-the-channel" in vk(*install, "--gpu", "cuda", env=env, status=1).stderr


@pytest.mark.builds
def test_a_host_with_older_libraries_gets_the_portable_toolchain(standin, tmp_path):
    host = host_file(tmp_path / "host.json", libc={"family": "glibc", "version": "2.28"})
    done = vk("install", "qwentts", *standin[0], "--cpu", "x64", "--host", host, env=standin[1])
    assert "Building with the portable toolchain instead" in done.stderr
    assert done.stdout.startswith("Installed")


def test_rattlers_thread_has_left_python_when_a_solve_returns(monkeypatch, tmp_path):
    """If it has not, an exit that follows at once aborts."""
    wake, waking = asyncio.BaseEventLoop.call_soon_threadsafe, []

    def wake_slowly(*arguments, **options):
        waking.append("entered")
        handle = wake(*arguments, **options)
        time.sleep(0.3)
        waking.append("left")
        return handle

    monkeypatch.setattr(asyncio.BaseEventLoop, "call_soon_threadsafe", wake_slowly)
    monkeypatch.setenv("VARIANTKIT_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    with pytest.raises(VariantkitError):
        solve_for(["anything"], "linux/x86_64", SILENT)
    assert waking.count("entered") == waking.count("left") > 0


def test_an_old_driver_on_the_builder_does_not_rule_out_a_newer_toolkit(monkeypatch):
    for name, value in (BUILD_CACHE | {"CONDA_OVERRIDE_CUDA": "11.4"}).items():
        monkeypatch.setenv(name, value)
    solve_for(["cuda-version=12.9", "cuda-cudart-dev"], "linux/x86_64", SILENT)
    with pytest.raises(BuildError):
        solve_for(["cuda-version=99"], "linux/x86_64", SILENT)
