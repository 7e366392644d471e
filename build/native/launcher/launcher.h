// run.exe and bin\NAME.exe: what run.sh is on other systems. docs/formats.md describes the files that they read.
//
// It is plain Win32, and runs on any x86-64 CPU. It ends soon, so it frees nothing.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

enum { EXIT_UNAVAILABLE = 69, LONGEST_PATH = 32768 };

// ---- text.c

void *allocate(size_t bytes);
wchar_t *join_all(const wchar_t *const *pieces);
#define JOIN(...) join_all((const wchar_t *const[]){__VA_ARGS__, NULL})
wchar_t *from_utf8(const char *text, size_t size);
// Cuts `*text` at the first separator, and returns what was before it. NULL at the end.
wchar_t *next_field(wchar_t **text, wchar_t separator);
// NULL if it is not set.
wchar_t *variable(const wchar_t *name);
// The system's sentence for an error.
wchar_t *error_text(DWORD error);

void write_to_stderr(const wchar_t *text);
#define SAY(...) write_to_stderr(JOIN(L"variantkit: ", __VA_ARGS__, L"\n"))
#define FAIL(...) (SAY(__VA_ARGS__), ExitProcess(EXIT_UNAVAILABLE))

// ---- files.c. Paths are absolute and start with \\?\, which lifts the limit on their length.

wchar_t *own_path(void);
wchar_t *folder_of(const wchar_t *path);
const wchar_t *name_of(const wchar_t *path);
// `relative` may have either kind of slash.
wchar_t *path_in(const wchar_t *folder, const wchar_t *relative);
// The spelling that other programs are most likely to accept.
wchar_t *usual_spelling(const wchar_t *path);
bool is_file(const wchar_t *path);
// NULL if it cannot be read.
wchar_t *read_text(const wchar_t *path);
// Where a link of variantkit's leads, or NULL if the file is not one.
wchar_t *link_target(const wchar_t *path);
// Tells `variantkit gc` that the install is running, until this process ends.
void lock_shared(const wchar_t *path);

// ---- settings.c

#define SETTINGS L"lib/variantkit.launch"

struct settings {
    const wchar_t *program, *check;  // each may be NULL
    const wchar_t *first_arguments;  // quoted for a command line, each after a space
};

// `program` is NULL for the install's default one. `arguments` are the user's, and end with NULL.
struct settings apply_settings(const wchar_t *root, const wchar_t *program, wchar_t **arguments);

// ---- imports.c

// A DLL that the program needs in order to start, and that is neither beside it nor the system's. NULL if there is none.
wchar_t *missing_dll(const wchar_t *program);

// ---- child.c

// Call this before anything is started.
void prepare_for_children(void);
// What follows the program's name on this process's command line, untouched.
const wchar_t *own_arguments(void);
// Each returns the exit status. `runner` is NULL, or words to put before the program.
DWORD run_in_own_place(const wchar_t *runner, const wchar_t *program, const wchar_t *arguments);
DWORD run_for_output(const wchar_t *runner, const wchar_t *program, wchar_t **output);
