// Writes a probe's answer as JSON or as lines.
#include <stdarg.h>
#include <string.h>

#include "probe.h"

bool answers_in_lines;
static const char *runtime_driver;
static bool is_in_device;

void print_string(const char *text) {
    if (!answers_in_lines) putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (answers_in_lines) {
            putchar(*c < ' ' ? ' ' : *c);
        } else {
            printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
        }
    }
    if (!answers_in_lines) putchar('"');
}

// Each line begins with a newline, because a driver may have printed an unfinished line.
void answer_absent(void) { puts(answers_in_lines ? "\nend" : "null"); }

void answer_error(const char *text, int code) {
    printf(answers_in_lines ? "\nerror\t" : "{\"error\": ");
    print_string(text);
    if (code && !answers_in_lines) printf(", \"code\": %d", code);
    puts(answers_in_lines ? "\nend" : "}");
}

void answer_failure(const char *call, int code) {
    char text[128];
    snprintf(text, sizeof text, "%s failed with code %d", call, code);
    answer_error(text, code);
}

void begin_devices(const char *driver) {
    runtime_driver = driver;
    if (answers_in_lines) return;
    putchar('{');
    if (driver) printf("\"driver\": \"%s\", ", driver);
    printf("\"devices\": [");
}

void begin_device(unsigned index) {
    if (answers_in_lines) {
        printf("\ndevice\tindex=%u", index);
        if (runtime_driver) put_text("runtime_driver", "%s", runtime_driver);
    } else {
        printf("%s{\"index\": %u", is_in_device ? "}, " : "", index);
    }
    is_in_device = true;
}

void end_devices(void) { puts(answers_in_lines ? "\nend" : is_in_device ? "}]}" : "]}"); }

static void begin_fact(const char *fact) { printf(answers_in_lines ? "\t%s=" : ", \"%s\": ", fact); }

void put_text(const char *fact, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    begin_fact(fact);
    print_string(text);
}

void put_number(const char *fact, unsigned long long number) {
    begin_fact(fact);
    printf("%llu", number);
}

void put_flag(const char *fact, bool is_set) {
    begin_fact(fact);
    fputs(is_set ? "true" : "false", stdout);
}

void put_uuid(const char *prefix, const uint8_t bytes[16]) {
    char text[40], *end = text;
    for (int i = 0; i < 16; i++) end += sprintf(end, i == 4 || i == 6 || i == 8 || i == 10 ? "-%02x" : "%02x", bytes[i]);
    if (text[strspn(text, "0-")]) put_text("id", "%s%s", prefix, text);
}
