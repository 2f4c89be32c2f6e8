/* LIST, the way a user picks stations or gathers: "3,7,20:40:5". */
#ifndef TLRS_IO_TEXT_NUMBER_LIST_H
#define TLRS_IO_TEXT_NUMBER_LIST_H

#include "core/pool.h"

typedef struct {
    int64_t count;
    int64_t *items; /* as listed, without repeats */
} tlrs_number_list;

/* Numbers run from 0 to total - 1, and a range leaves out its end. NULL or "all" gives them all.
 * `option`, the setting's name, is for messages. Bad text is TLRS_EUSAGE. */
tlrs_status tlrs_number_list_parse(tlrs_pool *pool, const char *option, const char *text,
                                   int64_t total, tlrs_number_list *list, tlrs_error *err);

#endif
