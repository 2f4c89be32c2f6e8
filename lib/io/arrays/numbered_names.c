#include "io/arrays/numbered_names.h"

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

typedef struct {
    tlrs_names names;
    size_t stem;
} series;

static int64_t number_of(const series *all, int64_t name) {
    return strtoll(all->names.items[name] + all->stem, NULL, 10);
}

static int by_number(const void *left, const void *right, void *all) {
    const int64_t a = number_of(all, *(const int64_t *)left),
                  b = number_of(all, *(const int64_t *)right);
    return (a > b) - (a < b);
}

tlrs_status tlrs_names_sort_by_number(tlrs_names names, bool allow_gaps, int64_t *order,
                                      int64_t *lowest, tlrs_error *err) {
    series all = {names, stem_length(names)};
    const char *first = names.items[0],
               *ending = first + all.stem + strspn(first + all.stem, digits);
    for (int64_t i = 0; i < names.count; i++) {
        const char *number = names.items[i] + all.stem;
        const size_t length = strspn(number, digits);
        if (length < 1 || length > 15 || strcmp(number + length, ending) != 0)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s and %s differ in more than a number, so their order is unknown; "
                             "number them, or store each one's frequency with it",
                             first, names.items[tlrs_max(i, 1)]);
        order[i] = i;
    }
    qsort_r(order, (size_t)names.count, sizeof *order, by_number, &all);
    *lowest = number_of(&all, order[0]);
    for (int64_t i = 1; i < names.count; i++) {
        const int64_t before = number_of(&all, order[i - 1]),
                      step = number_of(&all, order[i]) - before;
        if (step == 0)
            return TLRS_FAIL(err, TLRS_EDATA, "%s and %s have the same number; keep one",
                             names.items[order[i - 1]], names.items[order[i]]);
        if (step > 1 && !allow_gaps)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "number %" PRId64
                             " is missing after %s; supply it, or give {frequencies}",
                             before + 1, names.items[order[i - 1]]);
    }
    return TLRS_OK;
}
