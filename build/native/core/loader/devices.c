// The probe runs as a separate process. A driver reads its variables only once, and a broken driver may crash or hang.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"

enum { MAX_ANSWER = 1 << 16, MAX_RUNNER_WORDS = 60, DEFAULT_SECONDS = 20, MAX_SECONDS = 86400 };

// Loading Vulkan's drivers takes tens of milliseconds, even where none has a device.
static bool may_have_device(void) {
    FOR_EACH(setting, "node") {
        if (os_any_file_matches(setting->value)) return true;
    }
    return !value_of("node");
}

static bool start_probe(const char *runtime, struct os_child *probe) {
    char program[OS_MAX_PATH + 32], runner[4096], *rest = runner, *words[MAX_RUNNER_WORDS + 4];
    snprintf(program, sizeof program, "%s/variantkit-probe", own_directory());
    snprintf(runner, sizeof runner, "%s", getenv("VARIANTKIT_RUNNER") ? getenv("VARIANTKIT_RUNNER") : "");
    size_t count = 0;
    for (char *word; count < MAX_RUNNER_WORDS && (word = next_field(&rest, " \t\n"));) {
        if (*word) words[count++] = word;
    }
    memcpy(words + count, (char *[]){program, (char *)runtime, "lines", NULL}, 4 * sizeof *words);
    return os_start_child(words, probe);
}

// Drivers print too, so of a long answer it keeps the end, where the probe's own lines are. False if time ran out.
static bool read_answer(const struct os_child *probe, char text[MAX_ANSWER]) {
    const double seconds = getenv("VARIANTKIT_TIMEOUT") ? atof(getenv("VARIANTKIT_TIMEOUT")) : 0;
    const int milliseconds = (int)(1000 * (seconds > 0 && seconds < MAX_SECONDS ? seconds : DEFAULT_SECONDS));
    for (size_t size = 0; !strstr(text, "\nend\n");) {
        if (size == MAX_ANSWER - 1) size = strlen(memmove(text, text + MAX_ANSWER / 2, MAX_ANSWER / 2));
        const long count = os_read_child(probe, text + size, MAX_ANSWER - 1 - size, milliseconds);
        if (count == OS_TIMED_OUT) return false;
        if (count == 0) break;
        text[size += count] = '\0';
    }
    return true;
}

// Returns what went wrong, or NULL if the probe gave a whole answer.
static const char *ask_probe(const char *runtime, char text[MAX_ANSWER]) {
    struct os_child probe;
    if (!start_probe(runtime, &probe)) return "the probe did not start";
    if (!read_answer(&probe, text)) {
        os_kill_child(&probe);
        return "the probe timed out";
    }
    os_wait_for_child(&probe);
    return strstr(text, "\nend\n") ? NULL : "the probe crashed";
}

bool read_fact(const char *device, const char *fact, char value[MAX_FACT]) {
    char start[MAX_FACT];
    const int length = snprintf(start, sizeof start, "\t%s=", fact);
    const char *found = strstr(device, start), *text = found ? found + length : "";
    snprintf(value, MAX_FACT, "%.*s", (int)strcspn(text, "\t"), text);
    return found;
}

static bool starts_with_ignoring_case(const char *text, const char *start, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if (tolower((unsigned char)text[i]) != tolower((unsigned char)start[i])) return false;
    }
    return true;
}

// `list` names each device by its place, or by the start of its id.
static bool is_listed(const char *list, size_t place, const char *device) {
    char id[MAX_FACT], number[24];
    read_fact(device, "id", id);
    snprintf(number, sizeof number, "%zu", place);
    for (size_t length; *(list += strspn(list, ", ")); list += length) {
        length = strcspn(list, ", ");
        const bool is_number = strspn(list, "0123456789") == length;
        if (is_number && length == strlen(number) && !strncmp(list, number, length)) return true;
        if (!is_number && starts_with_ignoring_case(id, list, length)) return true;
    }
    return false;
}

static void keep_listed(const char *list, struct device_list *found) {
    const size_t count = found->count;
    found->count = 0;
    for (size_t place = 0; place < count; place++) {
        if (is_listed(list, place, found->devices[place])) found->devices[found->count++] = found->devices[place];
    }
}

void list_devices(const char *runtime, struct device_list *found) {
    char *text = may_have_device() ? calloc(MAX_ANSWER, 1) : NULL;  // never freed: `found` points into it
    if (!text || (found->error = ask_probe(runtime, text))) return;
    for (char *line; (line = next_field(&text, "\n"));) {
        const size_t kind = strcspn(line, "\t");
        if (strncmp(line, "error\t", kind + 1) == 0) found->error = line + kind + 1;
        if (strncmp(line, "device\t", kind + 1) == 0 && found->count < MAX_DEVICES) found->devices[found->count++] = line + kind;
    }
    FOR_EACH(setting, "filter") {
        if (getenv(setting->value)) keep_listed(getenv(setting->value), found);
    }
}

// A library is known by the name and size of its file. NVIDIA and Intel put the version in the name, but Mesa does not.
static size_t describe_driver(const char *source, char text[OS_MAX_PATH]) {
    char path[OS_MAX_PATH];
    const bool is_library = source[0] != '/';
    if (is_library && !os_file_of_open_library(source, path)) return 0;
    FILE *file = fopen(is_library ? path : source, "rb");
    if (!file) return 0;
    size_t size = 0;
    if (!is_library) {
        size = fread(text, 1, OS_MAX_PATH, file);
    } else if (fseek(file, 0, SEEK_END) == 0) {
        size = (size_t)snprintf(text, OS_MAX_PATH, "%.255s %ld", strrchr(path, '/'), ftell(file));
    }
    fclose(file);
    return size;
}

bool read_driver_mark(const char *source, char mark[MAX_MARK]) {
    char text[OS_MAX_PATH];
    const size_t size = describe_driver(source, text);
    unsigned long long hash = 0xcbf29ce484222325;  // FNV-1a
    for (size_t i = 0; i < size; i++) hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3;
    snprintf(mark, MAX_MARK, "%016llx", hash);
    return size > 0;
}
