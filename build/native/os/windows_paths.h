// Windows: paths as its own functions want them. Only the files of this folder use this.
#pragma once

#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#include <windows.h>

#include "os.h"

// False if the text is not UTF-8, or does not fit.
bool os_widen(const char *text, wchar_t wide[OS_MAX_PATH]);

// Returns `path` itself if it is short. Otherwise it returns `room`, with the whole path after the prefix \\?\.
// Without that prefix Windows refuses a path of 260 characters, unless an administrator has set a policy.
const wchar_t *os_prefix_if_long(const wchar_t *path, wchar_t room[OS_MAX_PATH]);

// Both steps, for a UTF-8 path. The result is absolute.
bool os_native_path(const char *path, wchar_t native[OS_MAX_PATH]);

// The file of a loaded module, in os.h's form. NULL stands for the program.
bool os_module_path(HMODULE module, char path[OS_MAX_PATH]);
