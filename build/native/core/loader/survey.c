// The probe is a process of its own: a driver reads its variables only once, and a broken one may crash or hang.
#define _GNU_SOURCE
#include "survey.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "settings.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

enum { MAX_ANSWER = 1 << 16, MAX_RUNNER_WORDS = 60, DEFAULT_SECONDS = 20, MAX_SECONDS = 86400 };

// Loading Vulkan's drivers takes tens of milliseconds, even where none has a device.
static bool may_have_device(void) {
    FOR_EACH(setting, "node") {
        glob_t files;
        if (glob(setting->value, GLOB_NOSORT, NULL, &files) != 0) continue;
        globfree(&files);
        return true;
    }
    return !value_of("node");
}

// Zero if it did not start.
static pid_t start_probe(const char *runtime, int output) {
    char program[PATH_MAX + 32], runner[4096], *rest = runner, *words[MAX_RUNNER_WORDS + 4];
    snprintf(program, sizeof program, "%s/variantkit-probe", own_directory());
    snprintf(runner, sizeof runner, "%s", getenv("VARIANTKIT_RUNNER") ? getenv("VARIANTKIT_RUNNER") : "");
    size_t count = 0;
    for (char *word; count < MAX_RUNNER_WORDS && (word = strsep(&rest, " \t\n"));) {
        if (*word) words[count++] = word;
    }
    memcpy(words + count, (char *[]){program, (char *)runtime, "lines", NULL}, 4 * sizeof *words);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);  // drivers chatter
    pid_t child;
    const bool has_started = posix_spawnp(&child, words[0], &files, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&files);
    return has_started ? child : 0;
}

// Keeps the end of a long answer, which is where the probe's own lines are. False if time ran out.
static bool read_answer(int input, char text[MAX_ANSWER]) {
    const double seconds = getenv("VARIANTKIT_TIMEOUT") ? atof(getenv("VARIANTKIT_TIMEOUT")) : 0;
    const int milliseconds = (int)(1000 * (seconds > 0 && seconds < MAX_SECONDS ? seconds : DEFAULT_SECONDS));
    for (size_t size = 0; !strstr(text, "\nend\n");) {
        if (size == MAX_ANSWER - 1) size = strlen(memmove(text, text + MAX_ANSWER / 2, MAX_ANSWER / 2));
        const int ready = poll(&(struct pollfd){.fd = input, .events = POLLIN}, 1, milliseconds);
        if (ready == 0) return false;
        const ssize_t got = ready > 0 ? read(input, text + size, MAX_ANSWER - 1 - size) : -1;
        if (got == 0 || (got < 0 && errno != EINTR)) break;
        if (got > 0) text[size += got] = '\0';
    }
    return true;
}

// NULL if it gave a whole answer.
static const char *ask_probe(const char *runtime, char text[MAX_ANSWER]) {
    int ends[2];
    if (pipe(ends) != 0) return "the probe did not start";
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    const pid_t child = start_probe(runtime, ends[1]);
    close(ends[1]);
    const bool is_in_time = child && read_answer(ends[0], text);
    close(ends[0]);
    if (!child) return "the probe did not start";
    if (!is_in_time) kill(child, SIGKILL);
    // One that is stuck inside a driver may never end.
    while (waitpid(child, NULL, is_in_time ? 0 : WNOHANG) < 0 && errno == EINTR) continue;
    if (!is_in_time) return "the probe timed out";
    return strstr(text, "\nend\n") ? NULL : "the probe crashed";
}

bool read_fact(const char *device, const char *fact, char value[MAX_FACT]) {
    char start[MAX_FACT];
    const int length = snprintf(start, sizeof start, "\t%s=", fact);
    const char *found = strstr(device, start), *text = found ? found + length : "";
    snprintf(value, MAX_FACT, "%.*s", (int)strcspn(text, "\t"), text);
    return found;
}

static bool is_listed(const char *list, size_t place, const char *device) {
    char id[MAX_FACT], number[24];
    read_fact(device, "id", id);
    snprintf(number, sizeof number, "%zu", place);
    for (size_t length; *(list += strspn(list, ", ")); list += length) {
        length = strcspn(list, ", ");
        const bool is_number = strspn(list, "0123456789") == length;
        if (is_number ? length == strlen(number) && !strncmp(list, number, length) : !strncasecmp(list, id, length)) {
            return true;
        }
    }
    return false;
}

static void keep_listed(const char *list, struct survey *found) {
    const size_t count = found->count;
    found->count = 0;
    for (size_t place = 0; place < count; place++) {
        if (is_listed(list, place, found->devices[place])) found->devices[found->count++] = found->devices[place];
    }
}

void survey_devices(const char *runtime, struct survey *found) {
    char *text = may_have_device() ? calloc(MAX_ANSWER, 1) : NULL;  // never freed: `found` points into it
    if (!text || (found->error = ask_probe(runtime, text))) return;
    for (char *line; (line = strsep(&text, "\n"));) {
        const size_t kind = strcspn(line, "\t");
        if (strncmp(line, "error\t", kind + 1) == 0) found->error = line + kind + 1;
        if (strncmp(line, "device\t", kind + 1) == 0 && found->count < MAX_DEVICES) found->devices[found->count++] = line + kind;
    }
    FOR_EACH(setting, "filter") {
        if (getenv(setting->value)) keep_listed(getenv(setting->value), found);
    }
}
