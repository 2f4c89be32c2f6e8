#ifndef TLRS_CORE_ERROR_H
#define TLRS_CORE_ERROR_H

#include "tlrseis.h"

#define TLRS_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* A message names a setting in braces, as in "lower {batch}", and each front end spells that in its
 * own way. Only a format is respelled, never its arguments, so a user's text stays as it is. */
typedef struct {
    char text[1024];
} tlrs_spelled;

tlrs_spelled tlrs_spell(const char *format);

/* A front end calls this once, before all else. With "--" and '-', {window-offset} is spelled as a
 * command-line flag; until then it is spelled window_offset. */
void tlrs_spell_settings_with(const char *prefix, char separator);

/* The arguments may include err->text, to put a file's name before an earlier message. */
void tlrs_error_set(tlrs_error *err, tlrs_status status, const char *format, ...) TLRS_PRINTF(3);

/* Fills *err and is worth `status`. Messages read "FILE: cause; remedy". */
#define TLRS_FAIL(err, status, ...) (tlrs_error_set(err, status, __VA_ARGS__), (status))

/* Returns early on failure. Whatever must be released belongs to a pool, so nothing leaks. */
#define TLRS_TRY(call)                                                                             \
    do {                                                                                           \
        tlrs_status tried = (call);                                                                \
        if (tried != TLRS_OK) return tried;                                                        \
    } while (0)

/* Replaces control characters, so that a user's text cannot break a line or drive a terminal. */
void tlrs_make_printable(char *text);

#endif
