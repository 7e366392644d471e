// Windows: starts the probe and the self-test, whose output other programs read.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>

#include "os.h"

__attribute__((constructor)) static void start_own_program(void) {
    os_prepare_program();
    _setmode(_fileno(stdout), _O_BINARY);  // or each line would end in \r\n
    setvbuf(stdout, NULL, _IONBF, 0);      // Windows has no line buffering, and a crash must not lose a line
}
