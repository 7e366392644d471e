// ggml names Vulkan devices by their place in a list, which DRI_PRIME or a new driver reorders.
// run.sh names them as UUID@DRIVER_ID in VARIANTKIT_DEVICES, and this finds their places now.
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#include "os.h"

enum { MAX_DEVICES = 64, UUID_TEXT = 37 };

static struct device { char uuid[UUID_TEXT]; unsigned driver; } devices[MAX_DEVICES];

static void describe(VkPhysicalDevice handle, struct device *device) {
    VkPhysicalDeviceDriverProperties driver = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceIDProperties id = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES, .pNext = &driver};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &id};
    vkGetPhysicalDeviceProperties(handle, &all.properties);
    if (all.properties.apiVersion < VK_API_VERSION_1_1) return;
    vkGetPhysicalDeviceProperties2(handle, &all);
    device->driver = driver.driverID;
    char *end = device->uuid;
    for (unsigned i = 0; i < VK_UUID_SIZE; i++) {
        end += sprintf(end, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", id.deviceUUID[i]);
    }
}

static uint32_t list_devices(void) {
    const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo creation = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    VkInstance instance;
    if (vkCreateInstance(&creation, NULL, &instance) != VK_SUCCESS) return 0;
    VkPhysicalDevice handles[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (vkEnumeratePhysicalDevices(instance, &count, handles) < 0) count = 0;
    for (uint32_t i = 0; i < count; i++) describe(handles[i], &devices[i]);
    vkDestroyInstance(instance, NULL);
    return count;
}

// A card with two drivers is listed twice, with the same UUID. The other driver is used only if the named one is gone.
static int place_of(const struct device *wanted, uint32_t count) {
    int place = -1;
    for (uint32_t i = 0; i < count; i++) {
        if (strcmp(devices[i].uuid, wanted->uuid) != 0) continue;
        if (place < 0 || devices[i].driver == wanted->driver) place = (int)i;
    }
    return place;
}

__attribute__((visibility("default"))) const char *variantkit_prepare(bool is_tested) {
    static char text[4 * MAX_DEVICES + UUID_TEXT];
    const char *names = getenv("VARIANTKIT_DEVICES");
    if (!names) return NULL;
    const uint32_t count = list_devices();
    struct device wanted;
    char *end = text;
    for (int found = 0, length; found < MAX_DEVICES; found++, names += length) {
        if (sscanf(names + (*names == ','), "%36[^@]@%u%n", wanted.uuid, &wanted.driver, &length) != 2) break;
        length += *names == ',';
        for (char *letter = wanted.uuid; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
        const int place = place_of(&wanted, count);
        // An install that was made for other machines has the UUIDs of only one of them. It keeps the places that run.sh set.
        if (place < 0 && !is_tested) return NULL;
        if (place < 0) {
            snprintf(text, sizeof text, "the device %s was not found", wanted.uuid);
            return text;
        }
        end += sprintf(end, found ? ",%d" : "%d", place);
    }
    if (end != text) os_set_variable("GGML_VK_VISIBLE_DEVICES", text, true);
    return NULL;
}
