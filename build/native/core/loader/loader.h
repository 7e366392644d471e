// What the loader's files share. loader.c is the way in.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "../../os/os.h"

#pragma GCC visibility push(hidden)

// ---- settings.c reads variantkit.conf, which lies beside this binary. docs/formats.md describes the file.

// `section` is NULL for the lines before the first section.
struct setting { const char *key; char *value; const char *section; };

// The install's lib/, with links resolved.
const char *own_directory(void);

// True in the engine's own programs, and false in a program that embeds it.
bool is_own_program(void);

// From now on, only this section and the lines before the first section are visible.
void use_section(const char *name);

// The first visible line with `key` after `previous`, which may be NULL.
const struct setting *next_setting(const struct setting *previous, const char *key);

// The value of the first visible line with `key`, or NULL.
char *value_of(const char *key);

#define FOR_EACH(line, key) \
    for (const struct setting *line = next_setting(NULL, key); line; line = next_setting(line, key))

// Cuts `*text` at its first separator and returns what came before. After the last field it sets `*text` to NULL,
// and from then on it returns NULL.
char *next_field(char **text, const char *separators);

// ---- devices.c asks the probe beside this binary which devices the machine has now.

enum { MAX_DEVICES = 64, MAX_FACT = 256 };

struct device_list {
    const char *devices[MAX_DEVICES];  // each has "\tFACT=VALUE" for every fact
    size_t count;
    const char *error;
};

// Leaves out the devices that the section's `filter` variables hide.
void list_devices(const char *runtime, struct device_list *found);

// False if the probe did not state the fact. `value` is then empty.
bool read_fact(const char *device, const char *fact, char value[MAX_FACT]);

// A mark that changes with a GPU driver's version. False if this machine does not have the source.
// `source` is the absolute path of a small file that states the version, or the name of a driver's library.
enum { MAX_MARK = 24 };
bool read_driver_mark(const char *source, char mark[MAX_MARK]);

// ---- gpu_choice.c looks those devices up in the table that the selector wrote.

// Chooses the best GPU part among the runtimes that have not been tried, switches to its section, and sets the
// variables that its devices need. False if no part is left.
bool choose_next_gpu(void);

// Why one of the machine's devices cannot or should not be used. NULL if none has a problem.
const char *device_problem(void);

// The same, for the devices of the part that was chosen last.
const char *chosen_device_problem(void);

// What to say if a GPU is required and the machine has none.
const char *no_device_reason(void);

// ---- gpu_setup.c does what run.sh does for a GPU, in a program that run.sh did not start.

// Sets the variables that run.sh exports. The user's own values win.
void set_gpu_variables(void);

// Whether the user has set a variable that hides devices.
bool has_user_chosen_devices(void);

// Opens the vendor's libraries. run.sh puts them on the search path, but a running process cannot change that.
void preload_vendor_libraries(void);

#pragma GCC visibility pop
