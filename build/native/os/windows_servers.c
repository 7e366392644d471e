// Windows: what only servers and HTTPS need. It has a file of its own, so that other programs load fewer of the system's DLLs.
#include <ws2tcpip.h>

#include "windows_paths.h"
// They need windows.h first.
#include <sddl.h>
#include <wincrypt.h>

bool os_is_ipv4_loopback(const char *text) {
    struct in_addr address;
    return inet_pton(AF_INET, text, &address) == 1 && ntohl(address.s_addr) >> 24 == 127;
}

bool os_create_private_file(const char *path) {
    wchar_t native[OS_MAX_PATH];
    SECURITY_ATTRIBUTES security = {.nLength = sizeof security};
    // Nothing is inherited from the folder, and the owner has all access.
    if (!os_native_path(path, native) ||
        !ConvertStringSecurityDescriptorToSecurityDescriptorW(L"D:P(A;;FA;;;OW)", SDDL_REVISION_1, &security.lpSecurityDescriptor, NULL)) {
        return false;
    }
    const HANDLE file = CreateFileW(native, GENERIC_WRITE, 0, &security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
    LocalFree(security.lpSecurityDescriptor);
    return file != INVALID_HANDLE_VALUE && CloseHandle(file);
}

void os_visit_root_certificates(void (*visit)(const unsigned char *der, long size, void *data), void *data) {
    const HCERTSTORE store = CertOpenSystemStoreW(0, L"ROOT");
    if (!store) return;
    for (const CERT_CONTEXT *each = NULL; (each = CertEnumCertificatesInStore(store, each));) {
        visit(each->pbCertEncoded, (long)each->cbCertEncoded, data);
    }
    CertCloseStore(store, 0);
}
