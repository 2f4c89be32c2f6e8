#include "io/text/number_list.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t first, end, step;
} range;

/* Leaves *value alone if no digit comes next. */
static bool take_number(const char **text, int64_t *value) {
    const size_t length = strspn(*text, "0123456789");
    if (length < 1 || length > 15) return false;
    *value = strtoll(*text, NULL, 10);
    *text += length;
    return true;
}

static bool take_range(const char **text, int64_t total, range *taken) {
    *taken = (range){0, total, 1};
    const bool has_first = take_number(text, &taken->first);
    if (**text != ':') {
        taken->end = taken->first + 1;
        return has_first;
    }
    ++*text;
    take_number(text, &taken->end);
    if (**text == ':') {
        ++*text;
        take_number(text, &taken->step);
    }
    return taken->step > 0 && taken->end > taken->first;
}

tlrs_status tlrs_number_list_parse(tlrs_pool *pool, const char *option, const char *text,
                                   int64_t total, tlrs_number_list *list, tlrs_error *err) {
    const char *at = !text || strcmp(text, "all") == 0 ? ":" : text;
    bool *listed;
    TLRS_ALLOC(pool, listed, total, err);
    TLRS_ALLOC(pool, list->items, total, err);
    list->count = 0;
    do {
        range taken;
        if (!take_range(&at, total, &taken) || (*at && *at != ','))
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "%s: cannot use '%s'; give numbers and ranges below %" PRId64
                             ", such as 3,7,20:40:5",
                             option, text, total);
        for (int64_t number = taken.first; number < taken.end; number += taken.step) {
            if (number >= total || listed[number])
                return TLRS_FAIL(
                    err, TLRS_EUSAGE, "%s: %" PRId64 " is %s; give each once, from 0 to %" PRId64,
                    option, number, number >= total ? "too large" : "repeated", total - 1);
            listed[number] = true;
            list->items[list->count++] = number;
        }
    } while (*at++);
    return TLRS_OK;
}
