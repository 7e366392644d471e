// Asks Metal through the Objective-C runtime, so that the probe stays plain C.
#include "probe.h"

void probe_metal(void) {
    void *metal = open_driver((const char *[]){"/System/Library/Frameworks/Metal.framework/Metal", NULL});
    if (!metal) return;
    IMPORT(metal, void *, MTLCopyAllDevices, (void));
    IMPORT(metal, void *, sel_registerName, (const char *));
    IMPORT(metal, void *, objc_msgSend, (void *, void *, uintptr_t));
#define SEND(object, message, argument) objc_msgSend(object, sel_registerName(message), argument)

    void *devices = MTLCopyAllDevices();
    const uintptr_t count = (uintptr_t)SEND(devices, "count", 0);
    begin_devices(NULL);
    for (uintptr_t index = 0; index < count; index++) {
        void *device = SEND(devices, "objectAtIndex:", index);
        const bool unified = (uintptr_t)SEND(device, "hasUnifiedMemory", 0) & 0xFF;
        begin_device(index);
        put_flag("integrated", unified);
        put_text("name", "%s", (const char *)SEND(SEND(device, "name", 0), "UTF8String", 0));
    }
    end_devices();
}
