// Linux and macOS: shared libraries and child processes.
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#define OWN_DIRECTORY "@loader_path"
#else
#define OWN_DIRECTORY "$ORIGIN"
#endif

_Static_assert(OS_MAX_PATH >= PATH_MAX, "realpath may write PATH_MAX bytes");

bool os_own_binary_path(char path[OS_MAX_PATH]) {
    static char in_this_binary;
    Dl_info binary;
    return dladdr(&in_this_binary, &binary) && realpath(binary.dli_fname, path);
}

void *os_open_library(const char *name, enum os_binding binding) {
    return dlopen(name, (binding == OS_BIND_NOW ? RTLD_NOW : RTLD_LAZY) | RTLD_LOCAL);
}

// musl's dlopen does not expand $ORIGIN, so there this finds nothing.
void *os_open_library_beside(const char *file) {
    char path[OS_MAX_PATH];
    snprintf(path, sizeof path, OWN_DIRECTORY "/%s", file);
    return os_open_library(path, OS_BIND_NOW);
}

bool os_is_library_open(const char *name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }

const char *os_name_of_open_library(const char *path) { return path; }

void *os_find_symbol(void *library, const char *name) { return dlsym(library, name); }

const char *os_library_error(void) { return dlerror(); }

bool os_is_library_absent(const char *name, const char *error) {
    const bool is_about_itself = strstr(error, name) && !strstr(error, "needed by");
    return is_about_itself && strcasestr(error, "no such file");
}

void os_library_path(const char *own_directory, const char *file, char *path, size_t size) {
#ifdef __GLIBC__
    // glibc would expand a $LIB or $PLATFORM in the directory's own name.
    if (strchr(own_directory, '$')) own_directory = OWN_DIRECTORY;
#endif
    snprintf(path, size, "%s/%s", own_directory, file);
}

bool os_start_child(char *const *words, struct os_child *child) {
    int ends[2];
    if (pipe(ends) != 0) return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
    pid_t process = 0;
    const bool has_started = posix_spawnp(&process, words[0], &files, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    if (!has_started) close(ends[0]);
    *child = (struct os_child){process, ends[0]};
    return has_started;
}

long os_read_child(const struct os_child *child, char *bytes, size_t size, int milliseconds) {
    for (;;) {
        const int ready = poll(&(struct pollfd){.fd = (int)child->output, .events = POLLIN}, 1, milliseconds);
        if (ready == 0) return OS_TIMED_OUT;
        const ssize_t count = ready > 0 ? read((int)child->output, bytes, size) : -1;
        if (count >= 0) return count;
        if (errno != EINTR) return 0;
    }
}

void os_wait_for_child(const struct os_child *child) {
    close((int)child->output);
    while (waitpid((pid_t)child->process, NULL, 0) < 0 && errno == EINTR) continue;
}

void os_kill_child(const struct os_child *child) {
    close((int)child->output);
    kill((pid_t)child->process, SIGKILL);
    waitpid((pid_t)child->process, NULL, WNOHANG);
}
