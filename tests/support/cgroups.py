"""A stand-in cgroup tree, in a private mount namespace."""

from shlex import quote

from support.tools import compile_c, in_mount

V2_MOUNT = "30 20 0:26 {root} {mount} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNT = "31 20 0:27 {root} {mount} rw,nosuid - cgroup cgroup rw,{controllers}"

_LARGE_MACHINE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>
long sysconf(int name) {
    return name == _SC_NPROCESSORS_ONLN ? 16 : ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
}
int sched_getaffinity(pid_t process, size_t size, cpu_set_t *mask) {
    CPU_ZERO_S(size, mask);
    for (int cpu = 0; cpu < atoi(getenv("STANDIN_MASK") ?: "16"); cpu++) CPU_SET_S(cpu, size, mask);
    return 0;
}
"""


def sixteen_cpus(directory):
    """The environment of a machine with more CPUs than this one may have. STANDIN_MASK is how many may be used."""
    return {"LD_PRELOAD": compile_c(directory / "sixteen.so", _LARGE_MACHINE, "-shared", "-fPIC", "-ldl")}


def v2(root="/", mount="/sys/fs/cgroup"):
    return V2_MOUNT.format(root=root, mount=mount)


def v1(root="/", controllers="cpu,cpuacct"):
    return V1_MOUNT.format(root=root, mount=f"/sys/fs/cgroup/{controllers}", controllers=controllers)


def in_cgroup(directory, files, *command, groups="0::/", mounts=None, **options):
    """`files` become /sys/fs/cgroup. The command must end in exec, as only its own /proc/self is replaced."""
    tree = directory / "cgroup"
    tree.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).write_text(f"{text}\n")
    (directory / "groups").write_text(f"{groups}\n")
    (directory / "mounts").write_text("".join(f"{line}\n" for line in ([v2()] if mounts is None else mounts)))
    places = {"cgroup": "/sys/fs/cgroup", "groups": "/proc/$$/cgroup", "mounts": "/proc/$$/mountinfo"}
    binds = (f"mount --bind {quote(str(directory / name))} {place}" for name, place in places.items())
    return in_mount(" && ".join(binds), *command, **options)
