// Linux and macOS: Unix sockets. They have a file of their own because the builder takes any binary that links
// `listen` for a server.
#define _GNU_SOURCE 1
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "os.h"

void os_ignore_broken_pipes(void) { signal(SIGPIPE, SIG_IGN); }

os_socket os_listen(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return OS_NO_SOCKET;
    }
    strcpy(address.sun_path, path);
    const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (listener < 0) return OS_NO_SOCKET;
    if (bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, SOMAXCONN) == 0) return listener;
    const int error = errno;
    close(listener);
    errno = error;
    return OS_NO_SOCKET;
}

os_socket os_accept(os_socket listener) { return accept((int)listener, NULL, NULL); }

bool os_send(os_socket connection, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = write((int)connection, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR) return false;
        if (count > 0) done += count;
    }
    return true;
}

bool os_receive(os_socket connection, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = read((int)connection, (char *)bytes + done, size - done);
        if (count == 0 || (count < 0 && errno != EINTR)) return false;
        if (count > 0) done += count;
    }
    return true;
}

bool os_is_readable(os_socket connection) {
    return poll(&(struct pollfd){.fd = (int)connection, .events = POLLIN}, 1, 0) > 0;
}

void os_close_socket(os_socket connection) { close((int)connection); }
