// All that variantkit's native code needs from the system that it runs on. Outside this folder, the code is ISO C and C++.
// To add a system, implement these functions and add a block to os.cmake.
//
// Paths are UTF-8 and use '/'. Each binary that calls these functions has a hidden copy of them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifndef _WIN32
#include <pthread.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

enum { OS_MAX_PATH = 4096 };

// For a program of the install, and never for one that embeds an engine. From now on a fault opens no dialog,
// and no library is looked for in the working directory or on PATH.
void os_prepare_program(void);

// ---- Environment variables. getenv reads them.

// The value must reach getenv in every library of this process, and child processes.
void os_set_variable(const char *name, const char *value, bool overwrite);
void os_unset_variable(const char *name);

// ---- Files

// The running program, and the binary that the caller is linked into. Both paths are absolute, with links resolved.
bool os_program_path(char path[OS_MAX_PATH]);
bool os_own_binary_path(char path[OS_MAX_PATH]);

// Returns the file's text, or NULL. It takes a shared lock on the file if it can, and holds that until the process ends.
char *os_read_and_lock(const char *path);

// Makes an empty file that only its owner can read. False if the file exists or cannot be made.
bool os_create_private_file(const char *path);

// A pattern is a shell's, with *, ? and [...]. In a path, only the last part may have them.
bool os_any_file_matches(const char *pattern);
bool os_text_matches(const char *pattern, const char *text);

// ---- Shared libraries

enum os_binding {
    OS_BIND_NOW,     // the library fails to open if any symbol that it needs is missing
    OS_BIND_LAZILY,  // a missing function may go unnoticed until it is called
};

// `name` is a path, or a file name that the system searches for: on Windows, only in System32.
// NULL stands for the program and all that it links. On failure it returns NULL.
void *os_open_library(const char *name, enum os_binding binding);
// `file` is relative to the folder of the binary that the caller is linked into.
void *os_open_library_beside(const char *file);
bool os_is_library_open(const char *name);
// The file of a library that is open already, with links resolved. False if it is not open, or the system cannot say.
bool os_file_of_open_library(const char *name, char path[OS_MAX_PATH]);
// What other code should pass to the system to get a library that os_open_library() has opened by this path.
const char *os_name_of_open_library(const char *path);
void *os_find_symbol(void *library, const char *name);

// Why the last of those calls failed, or NULL. Asking clears it.
const char *os_library_error(void);
// Whether that error says that the library is not installed. Otherwise it is there, and something is wrong with it.
bool os_is_library_absent(const char *name, const char *error);

// Writes the path to open a library by. `own_directory` is the folder of os_own_binary_path().
void os_library_path(const char *own_directory, const char *file, char *path, size_t size);

// Calls `visit` with the file name of each library that this one links. False if the file cannot be read, and on a
// system that finds those libraries without help.
bool os_visit_needed_libraries(const char *path, void (*visit)(const char *name));

// Calls `report` with what a host profile says of the system's C and C++ libraries, such as ("glibc", "2.36").
void os_describe_runtime(void (*report)(const char *name, const char *value));

// ---- Child processes

struct os_child { intptr_t process, output; };
enum { OS_TIMED_OUT = -1 };

// `words` ends with NULL, and its first is searched for on PATH. It needs no ".exe".
// The child's stdout and stderr go to one pipe.
bool os_start_child(char *const *words, struct os_child *child);
// Returns how many bytes it read, 0 at the end of the output, or OS_TIMED_OUT.
long os_read_child(const struct os_child *child, char *bytes, size_t size, int milliseconds);
// Either one closes the pipe. A killed child is not waited for, because one that is stuck in a driver may never end.
void os_wait_for_child(const struct os_child *child);
void os_kill_child(const struct os_child *child);

// ---- Threads and time

#ifdef _WIN32
typedef void *os_once;
#define OS_ONCE_INIT NULL
enum { OS_STARTS_THREADS_SLOWLY = true };
#else
typedef pthread_once_t os_once;
#define OS_ONCE_INIT PTHREAD_ONCE_INIT
enum { OS_STARTS_THREADS_SLOWLY = false };
#endif
// Only the first caller runs `function`. The others wait until it has finished.
void os_run_once(os_once *once, void (*function)(void));

// Lets another thread have this CPU.
void os_yield(void);

// From a clock that never goes back.
double os_seconds(void);

// ---- CPUs

long os_online_cpus(void);
// How many CPUs this process can keep busy, if an affinity mask or a quota limits it. Otherwise INT_MAX.
long os_cpu_limit(void);

// On x86-64: whether AVX-512 may be used even though XGETBV says that its registers are not saved.
bool os_enables_avx512_on_first_use(void);
// On AArch64. `hwcap_bit` is Linux's number for the feature; those of HWCAP2 start at 64. `arm_name` is Arm's name for it
// without "FEAT_", or NULL if all Apple silicon has it.
bool os_has_arm_feature(unsigned hwcap_bit, const char *arm_name);

// ---- Networks

// Whether the text is an IPv4 address in 127.0.0.0/8.
bool os_is_ipv4_loopback(const char *text);

// Calls `visit` with each root certificate, in DER, if the system keeps them in a store and not in files.
void os_visit_root_certificates(void (*visit)(const unsigned char *der, long size, void *data), void *data);

// Unix sockets, for LocalAI's worker, which Windows does not get.
// A function that makes one returns OS_NO_SOCKET on failure, and sets errno.
typedef intptr_t os_socket;
enum { OS_NO_SOCKET = -1 };

// From now on, writing to a closed socket or pipe fails and does not end the process.
void os_ignore_broken_pipes(void);
os_socket os_listen(const char *path);
os_socket os_accept(os_socket listener);
// Each moves exactly `size` bytes. False if the connection ends first.
bool os_send(os_socket connection, const void *bytes, size_t size);
bool os_receive(os_socket connection, void *bytes, size_t size);
// Whether bytes have arrived or the connection has ended. It does not wait.
bool os_is_readable(os_socket connection);
void os_close_socket(os_socket connection);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
