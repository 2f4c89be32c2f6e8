/* Carries warnings to rank 0, which alone speaks, from work that other ranks do without it. */
#ifndef TLRS_RUN_RELAY_H
#define TLRS_RUN_RELAY_H

#include "core/context.h"

enum { TLRS_RELAY_KINDS = 16 };

/* It must not move. Warnings that end in the same remedy are of one kind, and told once. */
typedef struct {
    tlrs_context context; /* to warn through, on any rank; not for collectives */
    const tlrs_context *real;
    int count;
    struct tlrs_relayed {
        char text[1024];
        bool told;
    } kinds[TLRS_RELAY_KINDS];
} tlrs_relay;

void tlrs_relay_start(const tlrs_context *context, tlrs_relay *relay);

/* Collective. Rank 0's own warnings do not wait for it. */
void tlrs_relay_flush(tlrs_relay *relay);

#endif
