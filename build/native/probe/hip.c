// AMD's GPUs, from the HIP runtime that their Windows driver installs.
// The structures are declared here, up to the fields that are read, to need no SDK.
#include <stddef.h>
#include <string.h>

#include "probe.h"

enum { NO_DEVICE = 100, MAX_NAME = 256 };

// HIP 6 changed hipDeviceProp_t, and gave the function that fills it a new name. The old name keeps the old layout.
union properties {
    struct hip5 { char name[MAX_NAME]; size_t memory; char skipped[132], gfx[MAX_NAME]; int integrated; } hip5;
    struct hip6 { char name[MAX_NAME], ids[32]; size_t memory; char skipped[100]; int integrated; char more[760], gfx[MAX_NAME]; } hip6;
    char room_for_the_rest[4096];
};
_Static_assert(offsetof(struct hip5, gfx) == 396 && offsetof(struct hip6, gfx) == 1160, "as in HIP's headers");

static void put_device(const char *name, const char *gfx, size_t memory, bool is_integrated) {
    put_text("name", "%.255s", name);
    put_text("gfx", "%.*s", (int)strcspn(gfx, ":"), gfx);  // features follow the colon, as in gfx1010:xnack-
    put_flag("integrated", is_integrated);
    put_number("memory_mib", memory >> 20);
}

void probe_hip(void) {
    // HIP numbers the devices that these leave. Whoever reads the answer applies them, and needs the first numbers.
    os_unset_variable("HIP_VISIBLE_DEVICES");
    os_unset_variable("CUDA_VISIBLE_DEVICES");
    void *hip = open_driver((const char *[]){"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll", NULL});
    if (!hip) return;
    IMPORT(hip, int, hipGetDeviceCount, (int *));
    IMPORT(hip, int, hipRuntimeGetVersion, (int *));
    typedef int (*describer)(union properties *, int);
    const describer as_hip6 = (describer)os_find_symbol(hip, "hipGetDevicePropertiesR0600");
    const describer describe = as_hip6 ? as_hip6 : (describer)os_find_symbol(hip, "hipGetDeviceProperties");
    if (!describe) {
        answer_error("the driver has no hipGetDeviceProperties", 0);
        return;
    }

    int version = 0, count = 0;
    const int status = hipGetDeviceCount(&count);
    if (status == NO_DEVICE) {
        count = 0;
    } else if (status != 0) {
        answer_failure("starting HIP", status);
        return;
    }
    char driver[32];
    const bool has_version = hipRuntimeGetVersion(&version) == 0;
    snprintf(driver, sizeof driver, "%d.%d", version / 10000000, version / 100000 % 100);
    begin_devices(has_version ? driver : NULL);
    for (int index = 0; index < count; index++) {
        union properties found = {.room_for_the_rest = ""};
        if (describe(&found, index) != 0) continue;
        begin_device(index);
        if (as_hip6) {
            put_device(found.hip6.name, found.hip6.gfx, found.hip6.memory, found.hip6.integrated);
        } else {
            put_device(found.hip5.name, found.hip5.gfx, found.hip5.memory, found.hip5.integrated);
        }
    }
    end_devices();
}
