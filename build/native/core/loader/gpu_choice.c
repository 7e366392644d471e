// Chooses a GPU part at launch, in an install that holds several. docs/formats.md describes the table.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "loader.h"

enum { MAX_RUNTIMES = 16, MAX_NAME = 128, MAX_TEXT = 4096 };

static struct runtime {
    char name[MAX_NAME];
    bool is_probed, was_tried;
    struct device_list found;
    const struct setting *rows[MAX_DEVICES];
} runtimes[MAX_RUNTIMES];

// A `use` line: RANK PART NAME=VALUE...
struct use { int rank; char part[MAX_NAME]; const char *variables; };
struct choice { struct runtime *runtime; struct use use; size_t devices; };

static struct choice chosen;
static const char *pinned_variable;
static char problem[MAX_TEXT];

// Takes the next number off a version. Past the version's end it returns 0.
static unsigned long next_number(const char **version) {
    char *end;
    const unsigned long number = strtoul(*version + strcspn(*version, "0123456789"), &end, 10);
    *version = end;
    return number;
}

static bool is_at_least(const char *version, const char *bound) {
    while (*version || *bound) {
        const unsigned long found = next_number(&version), needed = next_number(&bound);
        if (found != needed) return found > needed;
    }
    return true;
}

// `test` is FACT=TEXT, FACT>=VERSION or FACT~GLOB. An unknown version passes.
static bool passes(const char *device, char *test) {
    char value[MAX_FACT], *operand = test + strcspn(test, "=>~");
    const char comparison = *operand;
    if (!comparison) return false;
    *operand++ = '\0';
    const bool is_known = read_fact(device, test, value);
    if (comparison == '>') return !is_known || is_at_least(value, operand);
    return comparison == '=' ? strcmp(value, operand) == 0 : os_text_matches(operand, value);
}

static bool passes_all(const char *device, const char *tests) {
    char copy[4096], *rest = copy;
    snprintf(copy, sizeof copy, "%s", tests);
    for (char *test; (test = next_field(&rest, "\t")) && *test;) {
        if (!passes(device, test)) return false;
    }
    return true;
}

// A device's row is the first `when` line of the visible section whose tests it passes.
static const struct setting *row_of(const char *device) {
    FOR_EACH(row, "when") {
        if (passes_all(device, row->value)) return row;
    }
    return NULL;
}

// The next line with `key` in the same row as `previous`.
static const struct setting *next_in_row(const struct setting *previous, const char *key) {
    if (!previous) return NULL;
    for (const struct setting *line = previous + 1; line->key && line->section == previous->section; line++) {
        if (strcmp(line->key, "when") == 0) break;
        if (strcmp(line->key, key) == 0) return line;
    }
    return NULL;
}

#define FOR_EACH_IN_ROW(line, row, key) \
    for (const struct setting *line = next_in_row(row, key); line; line = next_in_row(line, key))

static struct use read_use(const struct setting *line) {
    struct use use = {0};
    int length = 0;
    sscanf(line->value, "%d %127s%n", &use.rank, use.part, &length);
    use.variables = line->value + length;
    return use;
}

// The variables that the choice needs on this device. NULL if its part does not run on the device.
static const char *variables_for(const struct choice *choice, size_t device) {
    FOR_EACH_IN_ROW(line, choice->runtime->rows[device], "use") {
        const struct use use = read_use(line);
        if (use.rank == choice->use.rank && strcmp(use.part, choice->use.part) == 0) return use.variables;
    }
    return NULL;
}

// A card with two drivers is listed twice, with the same id. Only the better driver is used, and it has the earlier row.
static bool is_used(const struct choice *choice, size_t device) {
    const struct runtime *runtime = choice->runtime;
    char id[MAX_FACT], other_id[MAX_FACT];
    const bool has_id = read_fact(runtime->found.devices[device], "id", id);
    for (size_t other = 0; has_id && other < runtime->found.count; other++) {
        read_fact(runtime->found.devices[other], "id", other_id);
        if (strcmp(id, other_id) != 0 || !variables_for(choice, other)) continue;
        if (runtime->rows[other] == runtime->rows[device] ? other < device : runtime->rows[other] < runtime->rows[device]) {
            return false;
        }
    }
    return variables_for(choice, device);
}

static void probe(struct runtime *runtime) {
    use_section(runtime->name);
    list_devices(runtime->name, &runtime->found);
    for (size_t i = 0; i < runtime->found.count; i++) runtime->rows[i] = row_of(runtime->found.devices[i]);
    runtime->is_probed = true;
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
    for (char *value; (value = next_field(&rest, " "));) {
        const char *name = next_field(&value, "=");
        if (value) os_set_variable(name, value, false);
    }
}

// `pin` is "id PREFIX" or "index PREFIX". A list by index is always set, because without one ggml skips a software device.
static void hide_other_devices(const char *pin) {
    const struct device_list *found = &chosen.runtime->found;
    const bool is_by_id = strncmp(pin, "id ", 3) == 0;
    if (!value_of("visible") || has_user_chosen_devices() || (is_by_id && chosen.devices == found->count)) return;
    char list[MAX_TEXT + MAX_DEVICES * MAX_FACT], name[MAX_FACT];
    char *end = list + sprintf(list, "%.4095s", strchr(pin, ' ') ? strchr(pin, ' ') + 1 : "");
    const char *separator = "";
    for (size_t i = 0; i < found->count; i++) {
        if (!is_used(&chosen, i)) continue;
        if (!is_by_id || !read_fact(found->devices[i], "id", name)) read_fact(found->devices[i], "index", name);
        end += sprintf(end, "%s%s", separator, name);
        separator = ",";
    }
    os_set_variable(pinned_variable = value_of("visible"), list, true);
}

bool choose_next_gpu(void) {
    // Another runtime may obey the same variable.
    if (pinned_variable) os_unset_variable(pinned_variable);
    pinned_variable = NULL;
    struct choice best = {0};
    struct runtime *runtime = runtimes;
    FOR_EACH(line, "probe") {
        int best_possible = 0;
        if (runtime == runtimes + MAX_RUNTIMES || sscanf(line->value, "%127s %d", runtime->name, &best_possible) != 2) break;
        if (!runtime->is_probed && (!best.runtime || best_possible < best.use.rank)) probe(runtime);
        if (!runtime->was_tried) consider(runtime, &best);
        runtime++;
    }
    if (!best.runtime) return false;
    chosen = best;
    chosen.runtime->was_tried = true;
    use_section(chosen.runtime->name);
    const char *pin = value_of("pin");
    use_section(chosen.use.part);
    for (size_t i = 0; i < chosen.runtime->found.count; i++) {
        if (is_used(&chosen, i)) set_variables(variables_for(&chosen, i));
    }
    if (pin) hide_other_devices(pin);
    return true;
}

static const char *note_on(const struct runtime *runtime, size_t device) {
    const struct setting *note = next_in_row(runtime->rows[device], "note");
    if (!note) return NULL;
    char name[MAX_FACT];
    read_fact(runtime->found.devices[device], "name", name);
    snprintf(problem, sizeof problem, "%s %s", name, note->value);
    return problem;
}

const char *device_problem(void) {
    for (const struct runtime *runtime = runtimes; runtime < runtimes + MAX_RUNTIMES; runtime++) {
        if (runtime->found.error) {
            snprintf(problem, sizeof problem, "%.127s could not be probed: %s", runtime->name, runtime->found.error);
            return problem;
        }
        for (size_t i = 0; i < runtime->found.count; i++) {
            if (note_on(runtime, i)) return problem;
        }
    }
    return NULL;
}

const char *chosen_device_problem(void) {
    for (size_t i = 0; i < chosen.runtime->found.count; i++) {
        if (is_used(&chosen, i) && note_on(chosen.runtime, i)) return problem;
    }
    return NULL;
}

const char *no_device_reason(void) {
    use_section(runtimes[0].name);
    return value_of("absent") ? value_of("absent") : "no device was found";
}
