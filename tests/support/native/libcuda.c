// A stand-in NVIDIA driver. STANDIN_CARDS lists capabilities, as in "61,86", or is crash, hang, or an error code.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *cards(void) { return getenv("STANDIN_CARDS"); }
static int capability(int device) { return atoi(cards() + 3 * device); }

int cuInit(unsigned flags) {
    if (strcmp(cards(), "crash") == 0) abort();
    while (strcmp(cards(), "hang") == 0) sleep(60);
    return strncmp(cards(), "error", 5) == 0 ? atoi(cards() + 5) : 0;
}
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = (strlen(cards()) + 1) / 3, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "Card \"%d\"", capability(device)), 0; }
// With STANDIN_MIG, all are slices of one card.
int cuDeviceGetUuid(char *uuid, int device) { return memset(uuid, getenv("STANDIN_MIG") ? 0xAA : 0x11 * (device + 1), 16), 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { return memset(uuid, 0x11 * (device + 1), 16), 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return *bytes = 8ull << 30, 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    return *value = which == 75 ? capability(device) / 10 : which == 76 ? capability(device) % 10 : which == 18 && getenv("STANDIN_INTEGRATED"), 0;
}
