// Linux: how many CPUs the affinity mask and the cgroup's quota leave to this process.
#define _GNU_SOURCE 1
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os.h"

enum { UNLIMITED = INT_MAX, MAX_CPUS = 1 << 14 };

static long least(long a, long b) { return a < b ? a : b; }

// Reads up to two numbers from the start of a file, and returns how many it found. "max" is not a number.
static int read_numbers(const char *directory, const char *name, long *first, long *second) {
    char path[2 * PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    const int count = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return count;
}

// Rounded down, because ggml's threads wait for each other and one that is throttled would hold up the rest.
static long quota_of(const char *group) {
    long quota = 0, period = 0, unused;
    if (read_numbers(group, "cpu.max", &quota, &period) != 2 && read_numbers(group, "cpu.cfs_quota_us", &quota, &unused) > 0) {
        read_numbers(group, "cpu.cfs_period_us", &period, &unused);
    }
    if (quota <= 0 || period <= 0) return UNLIMITED;
    return quota < period ? 1 : quota / period;
}

// Of the group and of all its ancestors.
static long tightest_quota(const char *mount, const char *group) {
    char path[2 * PATH_MAX];
    if (snprintf(path, sizeof path, "%s%s", mount, group) >= (int)sizeof path) return UNLIMITED;
    long cpus = quota_of(path);
    for (char *slash; (slash = strrchr(path + strlen(mount), '/'));) {
        *slash = '\0';
        cpus = least(cpus, quota_of(path));
    }
    return cpus;
}

static bool lists_cpu(char *names) {
    for (const char *name; (name = strsep(&names, ",\n"));) {
        if (strcmp(name, "cpu") == 0) return true;
    }
    return false;
}

// mountinfo writes a space as \040.
static char *unescaped(char *text) {
    char *end = text;
    for (const char *next = text; *next;) {
        const bool is_escape = next[0] == '\\' && strspn(next + 1, "01234567") >= 3;
        *end++ = is_escape ? (char)((next[1] - '0') << 6 | (next[2] - '0') << 3 | (next[3] - '0')) : *next;
        next += is_escape ? 4 : 1;
    }
    *end = '\0';
    return text;
}

// What follows `root` in `group`, or NULL if the group is not within it.
static const char *path_below(const char *root, const char *group) {
    const size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(group, root, length) != 0 || (group[length] != '/' && group[length] != '\0')) return NULL;
    // A cgroup namespace shows a group outside itself as /../NAME.
    const char *rest = group + length;
    return strcmp(rest, "/..") == 0 || strncmp(rest, "/../", 4) == 0 ? NULL : rest;
}

// A line is "ID PARENT DEVICE ROOT MOUNT OPTIONS... - TYPE SOURCE OPTIONS". False if it is of another file system.
static bool read_mount(char *line, bool is_v2, const char **root, const char **mount) {
    const char *type = is_v2 ? " - cgroup2 " : " - cgroup ";
    char *tail = strstr(line, type);
    if (!tail || !(is_v2 || lists_cpu(strrchr(tail, ' ') + 1))) return false;
    for (int skipped = 0; skipped < 3; skipped++) strsep(&line, " ");
    char *escaped_root = strsep(&line, " "), *escaped_mount = strsep(&line, " ");
    if (!escaped_mount) return false;
    *root = unescaped(escaped_root);
    *mount = unescaped(escaped_mount);
    return true;
}

// A container may have only its own branch of the hierarchy mounted.
static long quota_in_hierarchy(bool is_v2, const char *group) {
    long cpus = UNLIMITED;
    bool is_listed = false;
    FILE *mounts = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    for (size_t size = 0; mounts && getline(&line, &size, mounts) > 0;) {
        const char *root, *mount;
        if (!read_mount(line, is_v2, &root, &mount)) continue;
        is_listed = true;
        const char *below = path_below(root, group);
        if (below) cpus = least(cpus, tightest_quota(mount, below));
    }
    free(line);
    if (mounts) fclose(mounts);
    // A sandbox may provide the files without listing a mount.
    const char *usual_mount = is_v2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    return is_listed || !path_below("/", group) ? cpus : tightest_quota(usual_mount, group);
}

// A line is "ID:CONTROLLERS:GROUP", and the line for cgroup v2 lists no controllers.
static long cgroup_cpus(void) {
    long cpus = UNLIMITED;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups) return cpus;
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, groups) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group) continue;
        const bool is_v2 = !*controllers;
        if (is_v2 || lists_cpu(controllers)) cpus = least(cpus, quota_in_hierarchy(is_v2, group));
    }
    free(line);
    fclose(groups);
    return cpus;
}

// A mask of every CPU is no limit. An engine's fixed default then stays, even on a machine with fewer CPUs.
static long affinity_cpus(void) {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
    if (sched_getaffinity(0, sizeof mask, mask) != 0) return UNLIMITED;
    const long count = CPU_COUNT_S(sizeof mask, mask);
    return count < sysconf(_SC_NPROCESSORS_ONLN) ? count : UNLIMITED;
}

long os_cpu_limit(void) { return least(affinity_cpus(), cgroup_cpus()); }
