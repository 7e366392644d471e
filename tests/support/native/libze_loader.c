// A stand-in Level Zero loader. STANDIN_INTEL lists its GPUs: i for an integrated one, d for a discrete one.
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ze_result_t zeInit(ze_init_flags_t flags) { return *getenv("STANDIN_INTEL") ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED; }
ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *drivers) { return *count = 1, ZE_RESULT_SUCCESS; }

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *devices) {
    char *kinds = getenv("STANDIN_INTEL");
    for (*count = 0; kinds[*count]; ++*count) devices[*count] = (ze_device_handle_t)&kinds[*count];
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *properties) {
    const char kind = *(char *)device;
    if (properties->stype != ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    properties->type = ZE_DEVICE_TYPE_GPU;
    properties->flags = kind == 'i' ? ZE_DEVICE_PROPERTY_FLAG_INTEGRATED : 0;
    memset(properties->uuid.id, kind, sizeof properties->uuid.id);
    strcpy(properties->name, kind == 'i' ? "Iris Xe" : "Arc A770");
    return ZE_RESULT_SUCCESS;
}
