// Asks Level Zero, through which SYCL reaches Intel's GPUs. It obeys ZE_AFFINITY_MASK.
#include "probe.h"

enum { GPUS_ONLY = 1, NO_DRIVER = 0x78000001, DEVICE_PROPERTIES = 3, GPU = 1, INTEGRATED = 1, MAX_HANDLES = 64 };

struct properties {
    int structure;
    void *next;
    uint32_t type, vendor, device, flags, subdevice, clock;
    uint64_t largest_allocation;
    uint32_t execution_units[7];
    uint64_t timer_resolution;
    uint32_t timestamp_bits[2];
    uint8_t uuid[16];
    char name[256];
};

void probe_sycl(void) {
    void *loader = open_driver((const char *[]){LEVEL_ZERO_LOADER, NULL});
    if (!loader) return;
    IMPORT(loader, int, zeInit, (uint32_t));
    IMPORT(loader, int, zeDriverGet, (uint32_t *, void **));
    IMPORT(loader, int, zeDeviceGet, (void *, uint32_t *, void **));
    IMPORT(loader, int, zeDeviceGetProperties, (void *, struct properties *));

    void *drivers[MAX_HANDLES];
    uint32_t driver_count = MAX_HANDLES;
    int status = zeInit(GPUS_ONLY);
    if (status == 0) status = zeDriverGet(&driver_count, drivers);
    if (status == NO_DRIVER) {
        driver_count = 0;
    } else if (status != 0) {
        answer_failure("starting Level Zero", status);
        return;
    }

    begin_devices(NULL);
    for (uint32_t driver = 0, index = 0; driver < driver_count; driver++) {
        void *devices[MAX_HANDLES];
        uint32_t count = MAX_HANDLES;
        if (zeDeviceGet(drivers[driver], &count, devices) != 0) continue;
        for (uint32_t place = 0; place < count; place++) {
            struct properties found = {.structure = DEVICE_PROPERTIES};
            if (zeDeviceGetProperties(devices[place], &found) != 0 || found.type != GPU) continue;
            begin_device(index++);
            put_flag("integrated", found.flags & INTEGRATED);
            put_text("name", "%s", found.name);
            put_uuid("", found.uuid);
        }
    }
    end_devices();
}
