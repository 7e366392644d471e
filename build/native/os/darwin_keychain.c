// macOS: root certificates. Only a core with TLS compiles this file, because it needs Apple's frameworks.
#include <Security/Security.h>

#include "os.h"

void os_visit_root_certificates(void (*visit)(const unsigned char *der, long size, void *data), void *data) {
    CFArrayRef anchors = NULL;
    if (SecTrustCopyAnchorCertificates(&anchors) != errSecSuccess || !anchors) return;
    for (CFIndex i = 0; i < CFArrayGetCount(anchors); i++) {
        CFDataRef der = SecCertificateCopyData((SecCertificateRef)CFArrayGetValueAtIndex(anchors, i));
        if (!der) continue;
        visit(CFDataGetBytePtr(der), CFDataGetLength(der), data);
        CFRelease(der);
    }
    CFRelease(anchors);
}
