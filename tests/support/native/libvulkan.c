// A stand-in Vulkan loader. STANDIN_VULKAN_ORDER lists its devices by letter, as a layer might reorder them.
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

static const struct device { char letter; const char *name; VkPhysicalDeviceType type; VkDriverId driver; int uuid, luid; uint32_t version, vendor, id; } DEVICES[] = {
    {'i', "Built-in", VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 0x11},
    {'d', "Card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_DRIVER_ID_MESA_RADV, 0xDD},
    {'a', "The same card", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_DRIVER_ID_AMD_OPEN_SOURCE, 0xDD},
    // As on Windows. Dozen gives a card a UUID of its own.
    {'w', "UHD Graphics", VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_DRIVER_ID_INTEL_PROPRIETARY_WINDOWS, 0x22, 1, 101 << 14 | 2125},
    {'n', "GeForce", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_DRIVER_ID_NVIDIA_PROPRIETARY, 0x33, 2, 572u << 22 | 16 << 14},
    {'z', "Microsoft Direct3D12 (GeForce)", VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_DRIVER_ID_MESA_DOZEN, 0x44, 2},
    {'b', "Microsoft Direct3D12 (Microsoft Basic Render Driver)", VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, VK_DRIVER_ID_MESA_DOZEN, 0x55, 3,
     .vendor = 0x1414, .id = 0x8C},
};

VkResult vkCreateInstance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *unused, VkInstance *made) { return VK_SUCCESS; }
void vkDestroyInstance(VkInstance instance, const VkAllocationCallbacks *unused) {}
VkResult vkEnumerateInstanceVersion(uint32_t *version) { return *version = VK_API_VERSION_1_3, VK_SUCCESS; }

VkResult vkEnumeratePhysicalDevices(VkInstance instance, uint32_t *count, VkPhysicalDevice *handles) {
    const char *order = getenv("STANDIN_VULKAN_ORDER");
    for (*count = 0; order[*count]; ++*count) {
        const struct device *device = DEVICES;
        while (device->letter != order[*count]) device++;
        handles[*count] = (VkPhysicalDevice)device;
    }
    return VK_SUCCESS;
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice handle, VkPhysicalDeviceProperties *properties) {
    const struct device *device = (const struct device *)handle;
    properties->apiVersion = VK_API_VERSION_1_3;
    properties->deviceType = device->type;
    properties->driverVersion = device->version;
    properties->vendorID = device->vendor;
    properties->deviceID = device->id;
    strcpy(properties->deviceName, device->name);
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice handle, VkPhysicalDeviceProperties2 *all) {
    const struct device *device = (const struct device *)handle;
    VkPhysicalDeviceIDProperties *id = all->pNext;
    memset(id->deviceUUID, device->uuid, VK_UUID_SIZE);
    memset(id->deviceLUID, device->luid, VK_LUID_SIZE);
    id->deviceLUIDValid = device->luid != 0;
    ((VkPhysicalDeviceDriverProperties *)id->pNext)->driverID = device->driver;
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice handle, VkPhysicalDeviceFeatures2 *all) {
    ((VkPhysicalDevice16BitStorageFeatures *)all->pNext)->storageBuffer16BitAccess = VK_TRUE;
}
