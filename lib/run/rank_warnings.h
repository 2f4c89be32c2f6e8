/* Carries warnings to rank 0, which alone speaks, from work that other ranks do without it. */
#ifndef TLRS_RUN_RANK_WARNINGS_H
#define TLRS_RUN_RANK_WARNINGS_H

#include "core/context.h"

enum { TLRS_WARNING_KINDS = 16 };

/* Its address must not change. Warnings that end in the same remedy are of one kind, and told once.
 */
typedef struct {
    tlrs_context context; /* to warn through, on any rank; not for collectives */
    const tlrs_context *real;
    int count;
    struct tlrs_warning_kind {
        char text[1024];
        bool told;
    } kinds[TLRS_WARNING_KINDS];
} tlrs_rank_warnings;

void tlrs_rank_warnings_start(const tlrs_context *context, tlrs_rank_warnings *warnings);

/* Collective. Rank 0's own warnings do not wait for it. */
void tlrs_rank_warnings_flush(tlrs_rank_warnings *warnings);

#endif
