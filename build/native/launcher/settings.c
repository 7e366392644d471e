// Reads an install's settings, and sets the variables that they name.
#include <string.h>

#include "launcher.h"

struct reading {
    const wchar_t *root;
    wchar_t **arguments;
    struct settings found;
    bool is_users_choice;  // a variable of the last `unless` line is set already
    bool is_own_program;   // the last `program` line names the one to start, and the user has given it no model
};

// Only `*` is a wildcard.
static bool matches(const wchar_t *pattern, const wchar_t *word) {
    if (*pattern != L'*') return *pattern == *word && (!*word || matches(pattern + 1, word + 1));
    while (!matches(pattern + 1, word)) {
        if (!*word++) return false;
    }
    return true;
}

static void read_variables(const wchar_t *key, wchar_t *words, struct reading *state) {
    if (wcscmp(key, L"always") == 0 || wcscmp(key, L"unless") == 0) {
        state->is_users_choice = false;
        for (const wchar_t *name; (name = next_field(&words, L' '));) state->is_users_choice |= variable(name) != NULL;
    }
    const bool is_path = wcscmp(key, L"path") == 0;
    if ((is_path || wcscmp(key, L"env") == 0) && !state->is_users_choice) {
        const wchar_t *name = next_field(&words, L' ');
        if (words) SetEnvironmentVariableW(name, is_path ? usual_spelling(path_in(state->root, words)) : words);
    }
}

static void read_model(const wchar_t *key, const wchar_t *value, struct reading *state) {
    struct settings *found = &state->found;
    if (wcscmp(key, L"program") == 0) state->is_own_program = found->program && _wcsicmp(value, found->program) == 0;
    if (!state->is_own_program) return;
    if (wcscmp(key, L"unless-variable") == 0) {
        const wchar_t *set = variable(value);
        state->is_own_program = !set || !*set;
    }
    if (wcscmp(key, L"unless-argument") == 0) {
        for (wchar_t **each = state->arguments; *each; each++) state->is_own_program &= !matches(value, *each);
    }
    if (wcscmp(key, L"word") == 0) found->first_arguments = JOIN(found->first_arguments, L" ", value);
    if (wcscmp(key, L"file") == 0) {
        // A file's path holds no quote, and does not end in a backslash.
        found->first_arguments = JOIN(found->first_arguments, L" \"", usual_spelling(path_in(state->root, value)), L"\"");
    }
}

struct settings apply_settings(const wchar_t *root, const wchar_t *program, wchar_t **arguments) {
    wchar_t *text = read_text(path_in(root, SETTINGS));
    if (!text) FAIL(L"this launcher has lost its install. Use `variantkit link`, or copy its whole directory.");
    struct reading state = {.root = root, .arguments = arguments, .found = {.program = program, .first_arguments = L""}};
    bool is_known = false;
    for (wchar_t *line; (line = next_field(&text, L'\n'));) {
        line[wcscspn(line, L"\r")] = L'\0';  // git may have changed the line endings of an export
        is_known = is_known || wcscmp(line, L"format 1") == 0;
        if (!is_known) FAIL(usual_spelling(path_in(root, SETTINGS)), L" is damaged. Install or export the engine again.");
        const wchar_t *key = next_field(&line, L' ');
        if (wcscmp(key, L"default") == 0 && !program) state.found.program = line;
        if (wcscmp(key, L"check") == 0) state.found.check = line;
        if (line) read_model(key, line, &state);
        read_variables(key, line, &state);
    }
    return state.found;
}
