// Asks NVIDIA's driver, which obeys CUDA_VISIBLE_DEVICES and is what an engine will use.
#include <string.h>

#include "probe.h"

enum { STUB_LIBRARY = 34, NO_DEVICE = 100 };
enum { INTEGRATED = 18, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

void probe_cuda(void) {
    // No directory is named. WSL2 and Jetson register theirs with the dynamic linker,
    // and an engine could not use a copy that the linker does not find.
    void *cuda = open_driver((const char *[]){CUDA_DRIVER, NULL});
    if (!cuda) return;
    IMPORT(cuda, int, cuInit, (unsigned));
    IMPORT(cuda, int, cuDriverGetVersion, (int *));
    IMPORT(cuda, int, cuDeviceGetCount, (int *));
    IMPORT(cuda, int, cuDeviceGet, (int *, int));
    IMPORT(cuda, int, cuDeviceGetName, (char *, int, int));
    IMPORT(cuda, int, cuDeviceGetUuid, (uint8_t *, int));
    IMPORT(cuda, int, cuDeviceTotalMem_v2, (size_t *, int));
    IMPORT(cuda, int, cuDeviceGetAttribute, (int *, int, int));
    // Drivers before 11.4 lack it. For a MIG slice it gives the slice's UUID, and the older call the whole card's.
    int (*own_uuid)(uint8_t *, int) = (int (*)(uint8_t *, int))os_find_symbol(cuda, "cuDeviceGetUuid_v2");

    int version = 0, count = 0, status = cuInit(0);
    if (status == STUB_LIBRARY) {
        answer_absent();
        return;
    }
    if (status == 0) status = cuDeviceGetCount(&count);
    if (status != 0 && status != NO_DEVICE) {
        answer_failure("cuInit", status);
        return;
    }
    char driver[32];
    const bool has_version = cuDriverGetVersion(&version) == 0;
    snprintf(driver, sizeof driver, "%d.%d", version / 1000, version % 1000 / 10);
    begin_devices(has_version ? driver : NULL);
    for (int index = 0; index < count; index++) {
        int device = 0, major = 0, minor = 0, integrated = 0;
        char name[256] = "";
        uint8_t card[16], own[16];
        size_t memory = 0;
        cuDeviceGet(&device, index);
        cuDeviceGetName(name, sizeof name - 1, device);
        cuDeviceTotalMem_v2(&memory, device);
        cuDeviceGetAttribute(&major, CAPABILITY_MAJOR, device);
        cuDeviceGetAttribute(&minor, CAPABILITY_MINOR, device);
        cuDeviceGetAttribute(&integrated, INTEGRATED, device);
        begin_device(index);
        put_text("capability", "%d.%d", major, minor);
        put_flag("integrated", integrated);
        put_number("memory_mib", memory >> 20);
        put_text("name", "%s", name);
        if (cuDeviceGetUuid(card, device) == 0) {
            const bool is_slice = own_uuid && own_uuid(own, device) == 0 && memcmp(own, card, sizeof card) != 0;
            put_uuid(is_slice ? "MIG-" : "GPU-", is_slice ? own : card);
        }
    }
    end_devices();
}
