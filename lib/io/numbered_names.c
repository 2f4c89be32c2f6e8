#include "io/numbered_names.h"

#include "core/numeric.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789";

bool tlrs_names_alike(const char *name, const char *other) {
    for (;; name++, other++) {
        name += strspn(name, digits);
        other += strspn(other, digits);
        if (*name != *other || !*name) return *name == *other;
    }
}

/* The length of the text that all names start with, up to the number that varies. */
static size_t stem_length(tlrs_names names) {
    const char *first = names.items[0];
    size_t length = strlen(first);
    for (int64_t i = 1; i < names.count; i++)
        while (strncmp(first, names.items[i], length) != 0) length--;
    while (length > 0 && strchr(digits, first[length - 1])) length--;
    return length;
}

static int64_t number_in(const char *name, size_t stem) {
    return strtoll(name + stem, NULL, 10);
}

tlrs_status tlrs_names_sort_by_number(tlrs_names names, int64_t *order, int64_t *lowest,
                                      tlrs_error *err) {
    const size_t stem = stem_length(names);
    const char *first = names.items[0], *ending = first + stem + strspn(first + stem, digits);
    *lowest = INT64_MAX;
    for (int64_t i = 0; i < names.count; i++) {
        const char *number = names.items[i] + stem;
        const size_t length = strspn(number, digits);
        if (length < 1 || length > 15 || strcmp(number + length, ending) != 0)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s and %s differ in more than a number, so their order is unknown; "
                             "number them, or store each one's frequency with it",
                             first, names.items[tlrs_max(i, 1)]);
        *lowest = tlrs_min(*lowest, number_in(names.items[i], stem));
        order[i] = -1;
    }
    for (int64_t i = 0; i < names.count; i++) {
        const int64_t place = number_in(names.items[i], stem) - *lowest;
        if (place < names.count && order[place] >= 0)
            return TLRS_FAIL(err, TLRS_EDATA, "%s and %s have the same number; keep one",
                             names.items[order[place]], names.items[i]);
        if (place < names.count) order[place] = i;
    }
    for (int64_t place = 1; place < names.count; place++)
        if (order[place] < 0)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "number %" PRId64 " is missing after %s; supply it, or number the "
                             "slices without a gap and give --frequencies",
                             *lowest + place, names.items[order[place - 1]]);
    return TLRS_OK;
}
