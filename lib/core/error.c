#include "core/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const char *setting_prefix = "";
static char setting_separator = '_';

void tlrs_spell_settings_with(const char *prefix, char separator) {
    setting_prefix = prefix;
    setting_separator = separator;
}

tlrs_spelled tlrs_spell(const char *format) {
    tlrs_spelled spelled = {{0}};
    char *out = spelled.text, *end = out + sizeof spelled.text - 1 - strlen(setting_prefix);
    for (bool inside = false; *format && out < end; format++) {
        if (*format == '{') out = stpcpy(out, setting_prefix);
        if (*format == '{' || *format == '}')
            inside = *format == '{';
        else
            *out++ = (char)(inside && *format == '-' ? setting_separator : *format);
    }
    return spelled;
}

void tlrs_make_printable(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f') *text = '?';
}

void tlrs_error_set(tlrs_error *err, tlrs_status status, const char *format, ...) {
    tlrs_error made = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, tlrs_spell(format).text, arguments);
    va_end(arguments);
    tlrs_make_printable(made.text);
    *err = made;
}
