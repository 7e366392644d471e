"""Default thread counts under an affinity mask and a cgroup's quota."""

import os
import re

import pytest
from support import engines
from support.cgroups import in_cgroup, sixteen_cpus, v1, v2
from support.embedding import compile_against
from support.tools import compile_c, need, run, vk

pytestmark = pytest.mark.long

EMBEDDER = """
#include <stdio.h>
#include <unistd.h>
#include <dlfcn.h>
#include <whisper.h>
int main(void) {
    unsigned (*own_view)(void) = dlsym(RTLD_DEFAULT, "_ZNSt6thread20hardware_concurrencyEv");
    printf("%d %d %u", whisper_full_default_params(WHISPER_SAMPLING_GREEDY).n_threads,
           whisper_vad_default_context_params().n_threads, own_view ? own_view() : 0);
}
"""
TWO_CPUS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>
long sysconf(int name) { return name == _SC_NPROCESSORS_ONLN ? 2 : ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name); }
int sched_getaffinity(pid_t process, size_t size, cpu_set_t *mask) {
    CPU_ZERO_S(size, mask);
    for (int cpu = 0; cpu < 2; cpu++) CPU_SET_S(cpu, size, mask);
    return 0;
}
"""


@pytest.fixture(scope="module")
def whisper(whisper_parts, tmp_path_factory):
    home = tmp_path_factory.mktemp("threads")
    env = {"VARIANTKIT_HOME": home, "VARIANTKIT_CACHE": home / "cache"}
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", env=env)
    return home / "engines/whisper"


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return sixteen_cpus(tmp_path_factory.mktemp("large"))


def default_in(usage):
    return int(re.search(r"--threads N +\[(\d+)", usage.text)[1])


def nested(**limits):
    return {f"{path.replace('_', '/')}/cpu.max": limit for path, limit in limits.items()}


def v1_group(path, quota, period=100000):
    return {f"cpu,cpuacct/{path}cpu.cfs_quota_us": quota, f"cpu,cpuacct/{path}cpu.cfs_period_us": period}


CASES = {
    "no files": ({}, "0::/", [v2()], 4),
    "max": ({"cpu.max": "max 100000"}, "0::/", [v2()], 4),
    "more than it wants": ({"cpu.max": "800000 100000"}, "0::/", [v2()], 4),
    "a container's namespace": ({"cpu.max": "300000 100000"}, "0::/", [v2()], 3),
    "a fraction": ({"cpu.max": "250000 100000"}, "0::/", [v2()], 2),
    "under one CPU": ({"cpu.max": "10000 100000"}, "0::/", [v2()], 1),
    "another period": ({"cpu.max": "100000 50000"}, "0::/", [v2()], 2),
    "nonsense": ({"cpu.max": "100000 0"}, "0::/", [v2()], 4),
    "a tighter ancestor": (nested(a="200000 100000", a_b="max 100000", a_b_c="300000 100000"), "0::/a/b/c", [v2()], 2),
    "a tighter leaf": (nested(a="300000 100000", a_b="100000 100000"), "0::/a/b", [v2()], 1),
    "a sibling": (nested(a="max 100000", b="100000 100000"), "0::/a", [v2()], 4),
    "outside its namespace": ({"cpu.max": "100000 100000"}, "0::/../other", [v2()], 4),
    "another mount point": ({"a b/c:d/cpu.max": "200000 100000"}, "0::/c:d", [v2(mount=r"/sys/fs/cgroup/a\040b")], 2),
    "no listed mount": (nested(a="200000 100000"), "0::/a", [], 2),
    "v1": (v1_group("", -1) | v1_group("a/", 350000), "4:cpuset:/\n3:cpu,cpuacct:/a\n0::/", [v1()], 3),
    "v1 with -1": (v1_group("", -1), "3:cpu,cpuacct:/", [v1()], 4),
    "v1 with a tighter ancestor": (
        v1_group("a/", 100000, 50000) | v1_group("a/b/", -1),
        "3:cpu,cpuacct:/a/b",
        [v1()],
        2,
    ),
    "v1 with its branch mounted": (v1_group("", 300000) | v1_group("b/", 200000), "3:cpu,cpuacct:/a/b", [v1("/a")], 2),
    "v1 with another branch": (v1_group("", 100000), "3:cpu,cpuacct:/ab", [v1("/a")], 4),
    "v1 with cpuset elsewhere": (v1_group("a/", 100000), "4:cpuset:/a\n3:cpu,cpuacct:/", [v1()], 4),
}


@pytest.mark.parametrize(("files", "groups", "mounts", "expected"), CASES.values(), ids=CASES)
def test_the_default_is_within_the_quota(whisper, large, tmp_path, files, groups, mounts, expected):
    usage = in_cgroup(tmp_path, files, whisper / "run.sh", "--help", groups=groups, mounts=mounts, env=large)
    assert default_in(usage) == expected


@pytest.mark.parametrize(("mask", "quota", "expected"), [(3, "max", 3), (3, 200000, 2), (2, 300000, 2)])
def test_the_tighter_of_mask_and_quota_counts(whisper, large, tmp_path, mask, quota, expected):
    files, env = {"cpu.max": f"{quota} 100000"}, large | {"STANDIN_MASK": mask}
    assert default_in(in_cgroup(tmp_path, files, whisper / "bin/whisper-server", "--help", env=env)) == expected


def test_a_real_mask_limits_the_default(whisper):
    need("taskset")
    assert default_in(run("taskset", "-c", min(os.sched_getaffinity(0)), whisper / "run.sh", "--help")) == 1


def test_whisper_computes_with_the_limit_unless_told_otherwise(whisper, large, tmp_path):
    *arguments, flag, _ = engines.brief_compute()
    assert flag == "-t"
    limited = [tmp_path, {"cpu.max": "100000 100000"}, whisper / "run.sh", *arguments]
    assert "n_threads = 1 /" in in_cgroup(*limited, env=large).stderr
    assert "n_threads = 2 /" in in_cgroup(*limited, "-t", "2", env=large).stderr


def test_a_librarys_defaults_are_limited_and_its_hosts_view_is_not(whisper, tmp_path):
    program = compile_against(whisper / "current", "whisper", tmp_path / "embedder", EMBEDDER)
    online = os.cpu_count()
    *defaults, own_view = in_cgroup(tmp_path, {"cpu.max": "100000 100000"}, program).stdout.split()
    assert (defaults, int(own_view)) == (["1", "1"], online)


def test_with_no_limit_a_fixed_default_stays_even_on_a_small_machine(whisper, tmp_path):
    """The first default follows the machine. The voice detector's is always 4."""
    program = compile_against(whisper / "current", "whisper", tmp_path / "embedder", EMBEDDER)
    small = {"LD_PRELOAD": compile_c(tmp_path / "two.so", TWO_CPUS, "-shared", "-fPIC", "-ldl")}
    assert in_cgroup(tmp_path, {}, program, env=small).stdout.split()[:2] == ["2", "4"]
