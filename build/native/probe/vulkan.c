// Enumerates through the Vulkan loader, so it sees the drivers that an engine will see.
// The structures are declared here, up to the fields that are read, to need no SDK.
#include <string.h>

#include "probe.h"

enum { INCOMPATIBLE_DRIVER = -9, INITIALIZATION_FAILED = -3, MAX_DEVICES = 64 };
enum { NVIDIA_DRIVER = 4, INTEL_WINDOWS_DRIVER = 5, DOZEN_DRIVER = 23 };
enum { MICROSOFT = 0x1414, BASIC_RENDER_DRIVER = 0x8C };
#define API_VERSION(major, minor) ((uint32_t)(major) << 22 | (minor) << 12)

struct application_info { int type; const void *next; const char *name; uint32_t version; const char *engine; uint32_t engine_version, api; };
struct instance_info { int type; const void *next; uint32_t flags; const struct application_info *application; uint64_t no_layers_or_extensions[4]; };
struct properties { uint32_t api, driver_version, vendor, device, type; char name[256]; uint64_t rest[128]; };
struct properties2 { int type; void *next; struct properties properties; };
struct id_properties { int type; void *next; uint8_t uuid[16], driver_uuid[16], luid[8]; uint32_t node_mask, has_luid; };
struct driver_properties { int type; void *next; uint32_t id; char name[256], info[256]; uint8_t conformance[4]; };
struct features2 { int type; void *next; uint32_t features[55]; };
struct storage_features { int type; void *next; uint32_t storage_buffer_16bit, rest[3]; };

static struct device {
    uint32_t api;
    struct properties2 all;
    struct id_properties id;
    struct driver_properties driver;
    struct storage_features storage;
} devices[MAX_DEVICES];

// Mesa's version is read from its description, because its number can be wrong. Two vendors pack theirs in their own way.
static void put_driver_version(const struct driver_properties *driver, uint32_t packed) {
    char mesa[32];
    if (sscanf(driver->info, "Mesa %31[0-9.]", mesa) == 1) {
        put_text("driver_version", "%s", mesa);
    } else if (driver->id == NVIDIA_DRIVER) {
        put_text("driver_version", "%u.%u.%u", packed >> 22, packed >> 14 & 0xFF, packed >> 6 & 0xFF);
    } else if (driver->id == INTEL_WINDOWS_DRIVER) {
        put_text("driver_version", "%u.%u", packed >> 14, packed & 0x3FFF);
    } else {
        put_text("driver_version", "%u.%u.%u", packed >> 22, packed >> 12 & 0x3FF, packed & 0xFFF);
    }
}

// Microsoft's Basic Render Driver draws on the CPU, whatever type Dozen gives it.
static const char *type_of(const struct properties *device) {
    static const char *const TYPES[] = {"other", "integrated", "discrete", "virtual", "cpu"};
    if (device->vendor == MICROSOFT && device->device == BASIC_RENDER_DRIVER) return "cpu";
    return TYPES[device->type < sizeof TYPES / sizeof *TYPES ? device->type : 0];
}

// Dozen, which is Vulkan on Direct3D, lists a card again under a UUID of its own. Windows' LUID shows that it is the
// same card. It gets the UUID of the maker's driver, so that the card is used only once.
static const uint8_t *uuid_of_card(const struct device *device, uint32_t count) {
    if (device->driver.id != DOZEN_DRIVER || !device->id.has_luid) return device->id.uuid;
    for (const struct device *other = devices; other < devices + count; other++) {
        const bool is_same_card = other->id.has_luid && memcmp(other->id.luid, device->id.luid, sizeof other->id.luid) == 0;
        if (is_same_card && other->driver.id != DOZEN_DRIVER) return other->id.uuid;
    }
    return device->id.uuid;
}

static void put_devices(uint32_t count) {
    begin_devices(NULL);
    for (uint32_t index = 0; index < count; index++) {
        const struct device *device = &devices[index];
        begin_device(index);
        put_text("type", "%s", type_of(&device->all.properties));
        put_text("api", "%u.%u", device->api >> 22 & 127, device->api >> 12 & 1023);
        put_number("driver", device->driver.id);
        put_driver_version(&device->driver, device->all.properties.driver_version);
        put_flag("storage_16bit", device->storage.storage_buffer_16bit);
        put_text("name", "%s", device->all.properties.name);
        put_uuid("", uuid_of_card(device, count));
    }
    end_devices();
}

void probe_vulkan(void) {
    void *vulkan = open_driver((const char *[]){VULKAN_LOADER, NULL});
    if (!vulkan) return;
    IMPORT(vulkan, int, vkCreateInstance, (const struct instance_info *, const void *, void **));
    IMPORT(vulkan, int, vkEnumerateInstanceVersion, (uint32_t *));
    IMPORT(vulkan, int, vkEnumeratePhysicalDevices, (void *, uint32_t *, void **));
    IMPORT(vulkan, void, vkGetPhysicalDeviceProperties, (void *, struct properties *));
    IMPORT(vulkan, void, vkGetPhysicalDeviceProperties2, (void *, struct properties2 *));
    IMPORT(vulkan, void, vkGetPhysicalDeviceFeatures2, (void *, struct features2 *));

    uint32_t loader_api = 0, count = MAX_DEVICES;
    void *instance, *handles[MAX_DEVICES];
    vkEnumerateInstanceVersion(&loader_api);
    const struct application_info application = {.type = 0, .api = API_VERSION(1, 2)};
    int status = vkCreateInstance(&(struct instance_info){.type = 1, .application = &application}, NULL, &instance);
    if (status == 0) {
        status = vkEnumeratePhysicalDevices(instance, &count, handles);
        if (status == INITIALIZATION_FAILED) status = INCOMPATIBLE_DRIVER;  // drivers, but none has a device
    }
    if (status == INCOMPATIBLE_DRIVER) {
        count = 0;
    } else if (status < 0) {
        answer_failure("starting Vulkan", status);
        return;
    }

    for (uint32_t index = 0; index < count; index++) {
        struct device *device = &devices[index];
        *device = (struct device){
            .all = {.type = 1000059001, .next = &device->id},
            .id = {.type = 1000071004, .next = &device->driver},
            .driver = {.type = 1000196000},
            .storage = {.type = 1000083000},
        };
        vkGetPhysicalDeviceProperties(handles[index], &device->all.properties);
        device->api = device->all.properties.api < loader_api ? device->all.properties.api : loader_api;
        if (device->api < API_VERSION(1, 1)) continue;
        vkGetPhysicalDeviceProperties2(handles[index], &device->all);
        vkGetPhysicalDeviceFeatures2(handles[index], &(struct features2){.type = 1000059000, .next = &device->storage});
    }
    put_devices(count);
}
