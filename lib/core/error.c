#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

void tlrs_make_printable(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f') *text = '?';
}

void tlrs_error_set(tlrs_error *err, tlrs_status status, const char *format, ...) {
    tlrs_error made = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    tlrs_make_printable(made.text);
    *err = made;
}
