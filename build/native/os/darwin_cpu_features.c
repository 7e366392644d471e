// macOS: CPU features. They have a file of their own because the audit assumes that a binary which links
// `sysctlbyname` picks its instructions at run time, and then cannot tell what it needs.
#include <stdio.h>
#include <sys/sysctl.h>

#include "os.h"

static bool sysctl_is_set(const char *key) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(key, &value, &size, NULL, 0) == 0 && value != 0;
}

bool os_enables_avx512_on_first_use(void) { return sysctl_is_set("hw.optional.avx512f"); }

bool os_has_arm_feature(unsigned hwcap_bit, const char *arm_name) {
    (void)hwcap_bit;
    if (!arm_name) return sysctl_is_set("hw.optional.arm64");
    char key[64];
    snprintf(key, sizeof key, "hw.optional.arm.FEAT_%s", arm_name);
    return sysctl_is_set(key);
}
