// A copy of this program is either one of an install's launchers, or a link that leads to one.
#include <string.h>

#include "launcher.h"

#define LOADER_SETTINGS L"lib/variantkit.conf"
#define TO_REPAIR L". Run `variantkit verify ENGINE --repair`, or export it again."

enum { MOST_LINKS = 8 };

// Windows itself says nothing when a program ends with one of these.
static const struct { DWORD status; const wchar_t *meaning; } crashes[] = {
    {0xC0000005, L"crashed with an access violation (0xC0000005)"},
    {0xC0000006, L"could not read one of its files from the disk (0xC0000006)"},
    {0xC0000017, L"ran out of memory (0xC0000017)"},
    {0xC000001D, L"used an instruction that this CPU lacks (0xC000001D)"},
    {0xC0000022, L"was denied access to one of its DLLs (0xC0000022)"},
    {0xC000007B, L"needs a DLL that is damaged or is for another kind of CPU (0xC000007B)"},
    {0xC00000FD, L"ran out of stack (0xC00000FD)"},
    {0xC000012F, L"needs a DLL that is damaged (0xC000012F)"},
    {0xC0000135, L"needs a DLL that is missing (0xC0000135)"},
    {0xC0000139, L"needs a newer version of a DLL (0xC0000139)"},
    {0xC0000142, L"needs a DLL that failed to start (0xC0000142)"},
    {0xC0000374, L"crashed with a damaged heap (0xC0000374)"},
    {0xC0000409, L"aborted (0xC0000409)"},
};

static DWORD explained(const wchar_t *program, DWORD status) {
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) {
        if (crashes[i].status == status) SAY(name_of(program), L" ", crashes[i].meaning, L". Run: variantkit doctor");
    }
    return status;
}

// A module that is linked in starts before the loader does, so the loader's checks also run beforehand.
static void check_first(const wchar_t *runner, const wchar_t *self_test) {
    wchar_t *said;
    const DWORD status = run_for_output(runner, self_test, &said);
    if (status != 0 || wcsstr(said, L"variantkit: ")) write_to_stderr(said);
    if (explained(self_test, status) != 0) ExitProcess(EXIT_UNAVAILABLE);
}

static const wchar_t *startable(const wchar_t *lib, const wchar_t *name) {
    const wchar_t *program = path_in(lib, name);
    if (!is_file(program)) FAIL(L"there is no ", name, L" in ", usual_spelling(lib), TO_REPAIR);
    const wchar_t *dll = missing_dll(program);
    if (dll) FAIL(name, L" needs ", dll, L", which is neither in ", usual_spelling(lib), L" nor part of Windows", TO_REPAIR);
    return program;
}

static DWORD launch(const wchar_t *launcher, wchar_t **arguments) {
    const wchar_t *folder = folder_of(launcher);
    const bool is_in_bin = !is_file(path_in(folder, SETTINGS));
    const wchar_t *root = is_in_bin ? folder_of(folder) : folder, *lib = path_in(root, L"lib");
    lock_shared(path_in(root, LOADER_SETTINGS));
    const struct settings settings = apply_settings(root, is_in_bin ? name_of(launcher) : NULL, arguments);
    const wchar_t *name = settings.program;
    if (!name) {
        SAY(L"this engine has no programs, only the libraries in ", usual_spelling(lib));
        return 1;
    }
    const wchar_t *program = startable(lib, name), *runner = variable(L"VARIANTKIT_RUNNER");
    if (settings.check && _wcsicmp(settings.check, name) != 0) check_first(runner, startable(lib, settings.check));
    return explained(program, run_in_own_place(runner, program, JOIN(settings.first_arguments, own_arguments())));
}

// A link outlives many installs. It knows nothing of their settings, and leaves those to each one's own launcher.
static DWORD follow(const wchar_t *target) {
    const wchar_t *next;
    for (int links = 1; links < MOST_LINKS && (next = link_target(target)); links++) target = next;
    if (!is_file(target) || link_target(target)) {
        FAIL(L"this launcher has lost its install: there is no ", usual_spelling(target), L". Run: variantkit list");
    }
    return run_in_own_place(NULL, target, own_arguments());
}

int wmain(int count, wchar_t **words) {
    prepare_for_children();
    const wchar_t *self = own_path(), *target = link_target(self);
    ExitProcess(target ? follow(target) : launch(self, words + (count > 0)));
}
