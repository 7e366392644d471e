#define _GNU_SOURCE
#include "rows.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "survey.h"

#define DIGITS "0123456789"

// Takes the next number off a version. One that has run out goes on with zeros.
static unsigned long next_number(const char **version) {
    char *end;
    const unsigned long number = strtoul(*version + strcspn(*version, DIGITS), &end, 10);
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

// `test` is FACT=TEXT, FACT>=VERSION or FACT~GLOB. An unknown version refuses nothing.
static bool passes(const char *device, char *test) {
    char value[MAX_FACT], *operand = test + strcspn(test, "=>~");
    const char comparison = *operand;
    if (!comparison) return false;
    *operand++ = '\0';
    const bool is_known = read_fact(device, test, value);
    if (comparison == '>') return !is_known || is_at_least(value, operand);
    return comparison == '=' ? strcmp(value, operand) == 0 : fnmatch(operand, value, FNM_NOESCAPE) == 0;
}

static bool passes_all(const char *device, const char *tests) {
    char copy[4096], *rest = copy;
    snprintf(copy, sizeof copy, "%s", tests);
    for (char *test; (test = strsep(&rest, "\t")) && *test;) {
        if (!passes(device, test)) return false;
    }
    return true;
}

const struct setting *row_of(const char *device) {
    FOR_EACH(row, "when") {
        if (passes_all(device, row->value)) return row;
    }
    return NULL;
}

const struct setting *next_in_row(const struct setting *previous, const char *key) {
    if (!previous) return NULL;
    for (const struct setting *line = previous + 1; line->key && line->section == previous->section; line++) {
        if (strcmp(line->key, "when") == 0) break;
        if (strcmp(line->key, key) == 0) return line;
    }
    return NULL;
}
