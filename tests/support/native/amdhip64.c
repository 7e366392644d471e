// A stand-in for the HIP runtime of AMD's Windows driver, in version HIP_MAJOR.
// STANDIN_RADEONS lists its GPUs: d for a card, i for an APU, and u for an APU that calls itself discrete. Or it is an error code.
#include <stdlib.h>
#include <string.h>

static const struct gpu { char letter; const char *name, *gfx; size_t memory; int integrated; } GPUS[] = {
    {'d', "AMD Radeon RX 5700 XT", "gfx1010:xnack-", 8ull << 30, 0},
    {'i', "AMD Radeon 8060S", "gfx1151", 64ull << 30, 1},
    {'u', "AMD Radeon 780M", "gfx1103", 2ull << 30, 0},
};

// The size of hipDeviceProp_t, and the offsets of totalGlobalMem, integrated and gcnArchName.
struct layout { size_t size, memory, integrated, gfx; };
static const struct layout R0000 = {792, 256, 652, 396}, R0600 = {1472, 288, 396, 1160};

static int describe(char *properties, int index, struct layout layout) {
    const struct gpu *gpu = GPUS;
    while (gpu->letter != getenv("STANDIN_RADEONS")[index]) gpu++;
    memset(properties, 0x55, layout.size);
    strcpy(properties, gpu->name);
    strcpy(properties + layout.gfx, gpu->gfx);
    memcpy(properties + layout.memory, &gpu->memory, sizeof gpu->memory);
    memcpy(properties + layout.integrated, &gpu->integrated, sizeof gpu->integrated);
    return 0;
}

// The real one would hide some devices, and number the rest again.
int hipGetDeviceCount(int *count) {
    *count = getenv("HIP_VISIBLE_DEVICES") || getenv("CUDA_VISIBLE_DEVICES") ? 0 : strlen(getenv("STANDIN_RADEONS"));
    return atoi(getenv("STANDIN_RADEONS"));
}
int hipRuntimeGetVersion(int *version) { return *version = HIP_MAJOR * 10000000 + 2 * 100000 + 41134, 0; }
int hipGetDeviceProperties(char *properties, int index) { return describe(properties, index, R0000); }
#if HIP_MAJOR >= 6
int hipGetDevicePropertiesR0600(char *properties, int index) { return describe(properties, index, R0600); }
#endif
