// Enumerates through the Vulkan loader, so it sees the drivers that an engine will see.
// The structures are declared here, up to the fields that are read, to need no SDK.
#include "probe.h"

enum { INCOMPATIBLE_DRIVER = -9, INITIALIZATION_FAILED = -3, MAX_DEVICES = 64, NVIDIA_DRIVER = 4 };
#define API_VERSION(major, minor) ((uint32_t)(major) << 22 | (minor) << 12)

struct application_info { int type; const void *next; const char *name; uint32_t version; const char *engine; uint32_t engine_version, api; };
struct instance_info { int type; const void *next; uint32_t flags; const struct application_info *application; uint64_t no_layers_or_extensions[4]; };
struct properties { uint32_t api, driver_version, vendor, device, type; char name[256]; uint64_t rest[128]; };
struct properties2 { int type; void *next; struct properties properties; };
struct id_properties { int type; void *next; uint8_t uuid[16], rest[32]; };
struct driver_properties { int type; void *next; uint32_t id; char name[256], info[256]; uint8_t conformance[4]; };
struct features2 { int type; void *next; uint32_t features[55]; };
struct storage_features { int type; void *next; uint32_t storage_buffer_16bit, rest[3]; };

// Mesa's version is read from its description, because its number can be wrong. NVIDIA packs the number in its own way.
static void put_driver_version(const struct driver_properties *driver, uint32_t packed) {
    char mesa[32];
    if (sscanf(driver->info, "Mesa %31[0-9.]", mesa) == 1) {
        put_text("driver_version", "%s", mesa);
    } else if (driver->id == NVIDIA_DRIVER) {
        put_text("driver_version", "%u.%u.%u", packed >> 22, packed >> 14 & 0xFF, packed >> 6 & 0xFF);
    } else {
        put_text("driver_version", "%u.%u.%u", packed >> 22, packed >> 12 & 0x3FF, packed & 0xFFF);
    }
}

void probe_vulkan(void) {
    void *vulkan = open_driver((const char *[]){"libvulkan.so.1", NULL});
    if (!vulkan) return;
    IMPORT(vulkan, int, vkCreateInstance, (const struct instance_info *, const void *, void **));
    IMPORT(vulkan, int, vkEnumerateInstanceVersion, (uint32_t *));
    IMPORT(vulkan, int, vkEnumeratePhysicalDevices, (void *, uint32_t *, void **));
    IMPORT(vulkan, void, vkGetPhysicalDeviceProperties, (void *, struct properties *));
    IMPORT(vulkan, void, vkGetPhysicalDeviceProperties2, (void *, struct properties2 *));
    IMPORT(vulkan, void, vkGetPhysicalDeviceFeatures2, (void *, struct features2 *));

    uint32_t loader_api = 0, count = MAX_DEVICES;
    void *instance, *devices[MAX_DEVICES];
    vkEnumerateInstanceVersion(&loader_api);
    const struct application_info application = {.type = 0, .api = API_VERSION(1, 2)};
    int status = vkCreateInstance(&(struct instance_info){.type = 1, .application = &application}, NULL, &instance);
    if (status == 0) {
        status = vkEnumeratePhysicalDevices(instance, &count, devices);
        if (status == INITIALIZATION_FAILED) status = INCOMPATIBLE_DRIVER;  // drivers, but none has a device
    }
    if (status == INCOMPATIBLE_DRIVER) {
        count = 0;
    } else if (status < 0) {
        answer_failure("starting Vulkan", status);
        return;
    }

    begin_devices(NULL);
    for (uint32_t index = 0; index < count; index++) {
        struct driver_properties driver = {.type = 1000196000};
        struct id_properties id = {.type = 1000071004, .next = &driver};
        struct properties2 all = {.type = 1000059001, .next = &id};
        struct storage_features storage = {.type = 1000083000};
        vkGetPhysicalDeviceProperties(devices[index], &all.properties);
        const uint32_t api = all.properties.api < loader_api ? all.properties.api : loader_api;
        if (api >= API_VERSION(1, 1)) {
            vkGetPhysicalDeviceProperties2(devices[index], &all);
            vkGetPhysicalDeviceFeatures2(devices[index], &(struct features2){.type = 1000059000, .next = &storage});
        }
        static const char *const TYPES[] = {"other", "integrated", "discrete", "virtual", "cpu"};
        begin_device(index);
        put_text("type", "%s", TYPES[all.properties.type < sizeof TYPES / sizeof *TYPES ? all.properties.type : 0]);
        put_text("api", "%u.%u", api >> 22 & 127, api >> 12 & 1023);
        put_number("driver", driver.id);
        put_driver_version(&driver, all.properties.driver_version);
        put_flag("storage_16bit", storage.storage_buffer_16bit);
        put_text("name", "%s", all.properties.name);
        put_uuid("", id.uuid);
    }
    end_devices();
}
