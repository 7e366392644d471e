#define _GNU_SOURCE
#include "choice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launch.h"
#include "rows.h"
#include "survey.h"

enum { MAX_RUNTIMES = 16, MAX_NAME = 128, MAX_TEXT = 4096 };

static struct runtime {
    char name[MAX_NAME];
    bool is_surveyed, is_offered;
    struct survey found;
    const struct setting *rows[MAX_DEVICES];
} runtimes[MAX_RUNTIMES];

// A `use` line: RANK PART NAME=VALUE...
struct use { int rank; char part[MAX_NAME]; const char *variables; };
struct choice { struct runtime *runtime; struct use use; size_t devices; };

static struct choice chosen;
static const char *pinned_variable;
static char trouble[MAX_TEXT];

static struct use read_use(const struct setting *line) {
    struct use use = {0};
    int length = 0;
    sscanf(line->value, "%d %127s%n", &use.rank, use.part, &length);
    use.variables = line->value + length;
    return use;
}

// The variables under which the choice serves a device; NULL if it does not.
static const char *serves(const struct choice *choice, size_t device) {
    FOR_EACH_IN_ROW(line, choice->runtime->rows[device], "use") {
        const struct use use = read_use(line);
        if (use.rank == choice->use.rank && strcmp(use.part, choice->use.part) == 0) return use.variables;
    }
    return NULL;
}

// One card behind two drivers has one id, and the better driver has the earlier row.
static bool is_used(const struct choice *choice, size_t device) {
    const struct runtime *runtime = choice->runtime;
    char id[MAX_FACT], other_id[MAX_FACT];
    const bool has_id = read_fact(runtime->found.devices[device], "id", id);
    for (size_t other = 0; has_id && other < runtime->found.count; other++) {
        read_fact(runtime->found.devices[other], "id", other_id);
        if (strcmp(id, other_id) != 0 || !serves(choice, other)) continue;
        if (runtime->rows[other] == runtime->rows[device] ? other < device : runtime->rows[other] < runtime->rows[device]) {
            return false;
        }
    }
    return serves(choice, device);
}

static void survey(struct runtime *runtime) {
    use_section(runtime->name);
    survey_devices(runtime->name, &runtime->found);
    for (size_t i = 0; i < runtime->found.count; i++) runtime->rows[i] = row_of(runtime->found.devices[i]);
    runtime->is_surveyed = true;
}

// The lowest rank wins, then the part that serves most devices, then the first in its row.
static void consider(struct runtime *runtime, struct choice *best) {
    for (size_t i = 0; i < runtime->found.count; i++) {
        FOR_EACH_IN_ROW(line, runtime->rows[i], "use") {
            struct choice choice = {runtime, read_use(line), 0};
            for (size_t device = 0; device < runtime->found.count; device++) choice.devices += is_used(&choice, device);
            const bool is_tied = choice.use.rank == best->use.rank;
            if (!best->runtime || (is_tied ? choice.devices > best->devices : choice.use.rank < best->use.rank)) *best = choice;
        }
    }
}

static void set_variables(const char *assignments) {
    char copy[MAX_TEXT], *rest = copy;
    snprintf(copy, sizeof copy, "%s", assignments);
    for (char *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        if (value) setenv(name, value, false);
    }
}

// `pin` is "id PREFIX" or "index PREFIX". A list of places is always set: ggml alone would skip a software device.
static void hide_other_devices(const char *pin) {
    const struct survey *found = &chosen.runtime->found;
    const bool is_by_id = strncmp(pin, "id ", 3) == 0;
    if (!value_of("visible") || are_devices_chosen() || (is_by_id && chosen.devices == found->count)) return;
    char list[MAX_TEXT + MAX_DEVICES * MAX_FACT], name[MAX_FACT];
    char *end = list + sprintf(list, "%.4095s", strchr(pin, ' ') ? strchr(pin, ' ') + 1 : "");
    const char *separator = "";
    for (size_t i = 0; i < found->count; i++) {
        if (!is_used(&chosen, i)) continue;
        if (!is_by_id || !read_fact(found->devices[i], "id", name)) read_fact(found->devices[i], "index", name);
        end += sprintf(end, "%s%s", separator, name);
        separator = ",";
    }
    setenv(pinned_variable = value_of("visible"), list, true);
}

bool choose_next_gpu(void) {
    // Another runtime may obey the same variable.
    if (pinned_variable) unsetenv(pinned_variable);
    pinned_variable = NULL;
    struct choice best = {0};
    struct runtime *runtime = runtimes;
    FOR_EACH(line, "probe") {
        int best_possible = 0;
        if (runtime == runtimes + MAX_RUNTIMES || sscanf(line->value, "%127s %d", runtime->name, &best_possible) != 2) break;
        if (!runtime->is_surveyed && (!best.runtime || best_possible < best.use.rank)) survey(runtime);
        if (!runtime->is_offered) consider(runtime, &best);
        runtime++;
    }
    if (!best.runtime) return false;
    chosen = best;
    chosen.runtime->is_offered = true;
    use_section(chosen.runtime->name);
    const char *pin = value_of("pin");
    use_section(chosen.use.part);
    for (size_t i = 0; i < chosen.runtime->found.count; i++) {
        if (is_used(&chosen, i)) set_variables(serves(&chosen, i));
    }
    if (pin) hide_other_devices(pin);
    return true;
}

static const char *note_on(const struct runtime *runtime, size_t device) {
    const struct setting *note = next_in_row(runtime->rows[device], "note");
    if (!note) return NULL;
    char name[MAX_FACT];
    read_fact(runtime->found.devices[device], "name", name);
    snprintf(trouble, sizeof trouble, "%s %s", name, note->value);
    return trouble;
}

const char *device_trouble(void) {
    for (const struct runtime *runtime = runtimes; runtime < runtimes + MAX_RUNTIMES; runtime++) {
        if (runtime->found.error) {
            snprintf(trouble, sizeof trouble, "%.127s could not be probed: %s", runtime->name, runtime->found.error);
            return trouble;
        }
        for (size_t i = 0; i < runtime->found.count; i++) {
            if (note_on(runtime, i)) return trouble;
        }
    }
    return NULL;
}

const char *chosen_device_trouble(void) {
    for (size_t i = 0; i < chosen.runtime->found.count; i++) {
        if (is_used(&chosen, i) && note_on(chosen.runtime, i)) return trouble;
    }
    return NULL;
}

const char *absence(void) {
    use_section(runtimes[0].name);
    return value_of("absent") ? value_of("absent") : "no device was found";
}
