// AMD's GPUs, from the kernel's KFD topology. Only the loader asks this: `variantkit detect`
// reads the same files in runtimes/rocm/devices.py, so that it can read a captured machine's too.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "probe.h"

#define NODES "/sys/devices/virtual/kfd/kfd/topology/nodes"
#define OVERRIDE "HSA_OVERRIDE_GFX_VERSION"
enum { MAX_NODES = 256 };

static struct gpu { unsigned node; unsigned long long simds, version, render_minor, unique_id; int open_error; } gpus[MAX_NODES];

static int open_error(const char *device) {
    FILE *file = fopen(device, "r+");
    if (!file) return errno;
    fclose(file);
    return 0;
}

// False for a CPU, and for a node that a container's device rules hide.
static bool read_gpu(unsigned node, struct gpu *gpu) {
    char path[128], name[64];
    snprintf(path, sizeof path, NODES "/%u/properties", node);
    FILE *file = fopen(path, "r");
    if (!file) return false;
    *gpu = (struct gpu){.node = node};
    for (unsigned long long value; fscanf(file, "%63s %llu", name, &value) == 2;) {
        if (strcmp(name, "simd_count") == 0) gpu->simds = value;
        if (strcmp(name, "gfx_target_version") == 0) gpu->version = value;
        if (strcmp(name, "drm_render_minor") == 0) gpu->render_minor = value;
        if (strcmp(name, "unique_id") == 0) gpu->unique_id = value;
    }
    fclose(file);
    if (!gpu->simds) return false;
    snprintf(path, sizeof path, "/dev/dri/renderD%llu", gpu->render_minor);
    gpu->open_error = open_error(path);
    return true;
}

// The fact `gfx` is the target that ROCm will use, which the user may have overridden.
static void put_gfx(const struct gpu *gpu) {
    unsigned major = gpu->version / 10000, minor = gpu->version / 100 % 100, step = gpu->version % 100;
    put_text("name", "AMD gfx%u%x%x (node %u)", major, minor, step, gpu->node);
    char own_variable[64];
    snprintf(own_variable, sizeof own_variable, OVERRIDE "_%u", gpu->node);
    const char *override = getenv(own_variable) ? getenv(own_variable) : getenv(OVERRIDE);
    if (override) sscanf(override, "%u.%u.%u", &major, &minor, &step);
    put_text("gfx", "gfx%u%x%x", major, minor, step);
}

static bool has_own_id(const struct gpu *gpu, size_t count) {
    for (const struct gpu *other = gpus; other < gpus + count; other++) {
        if (other != gpu && other->unique_id == gpu->unique_id) return false;
    }
    return gpu->unique_id != 0;
}

void probe_rocm(void) {
    if (DRIVER_BRINGS_HIP) {
        probe_hip();
        return;
    }
    if (!os_any_file_matches(NODES)) {
        answer_absent();
        return;
    }
    size_t count = 0, absent = 0;
    // ROCm skips a render node that is absent, but gives up on all if it is refused one.
    bool is_access_denied = open_error("/dev/kfd") != 0;
    for (unsigned node = 0; node < MAX_NODES; node++) {
        if (!read_gpu(node, &gpus[count])) continue;
        is_access_denied |= gpus[count].open_error == EACCES;
        absent += gpus[count++].open_error != 0;
    }
    is_access_denied |= absent == count;
    begin_devices(NULL);
    unsigned index = 0;
    for (const struct gpu *gpu = gpus; gpu < gpus + count; gpu++) {
        if (gpu->open_error && !is_access_denied) continue;
        begin_device(index++);
        put_gfx(gpu);
        put_flag("accessible", !is_access_denied);
        if (has_own_id(gpu, count)) put_text("id", "GPU-%016llx", gpu->unique_id);
    }
    end_devices();
}
