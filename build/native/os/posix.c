// Linux and macOS: variables, files, threads and time. It needs only the C library, so any binary may link it.
#define _GNU_SOURCE 1
#include <arpa/inet.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "os.h"

void os_prepare_program(void) {}

void os_set_variable(const char *name, const char *value, bool overwrite) { setenv(name, value, overwrite); }

void os_unset_variable(const char *name) { unsetenv(name); }

char *os_read_and_lock(const char *path) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return NULL;
    struct stat status;
    char *text = fstat(file, &status) == 0 ? calloc(status.st_size + 1, 1) : NULL;
    if (!text || read(file, text, status.st_size) < 0) {
        free(text);
        close(file);
        return NULL;
    }
    flock(file, LOCK_SH | LOCK_NB);  // the file stays open, to keep the lock
    return text;
}

bool os_create_private_file(const char *path) {
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0) close(file);
    return file >= 0;
}

bool os_any_file_matches(const char *pattern) {
    glob_t files;
    if (glob(pattern, GLOB_NOSORT, NULL, &files) != 0) return false;
    globfree(&files);
    return true;
}

bool os_text_matches(const char *pattern, const char *text) { return fnmatch(pattern, text, FNM_NOESCAPE) == 0; }

void os_run_once(os_once *once, void (*function)(void)) { pthread_once(once, function); }

void os_yield(void) { sched_yield(); }

double os_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

long os_online_cpus(void) {
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? count : 1;
}

bool os_is_ipv4_loopback(const char *text) {
    struct in_addr address;
    return inet_pton(AF_INET, text, &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
}
