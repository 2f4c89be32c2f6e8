#include "run/relay.h"

#include <stdio.h>
#include <string.h>

static const char *remedy_of(const char *text) {
    const char *last = strrchr(text, ';');
    return last ? last : text;
}

/* NULL if the table is full. */
static struct tlrs_relayed *kind_of(tlrs_relay *relay, const char *text) {
    for (int i = 0; i < relay->count; i++)
        if (strcmp(remedy_of(relay->kinds[i].text), remedy_of(text)) == 0) return &relay->kinds[i];
    if (relay->count == TLRS_RELAY_KINDS) return NULL;
    struct tlrs_relayed *kind = &relay->kinds[relay->count++];
    snprintf(kind->text, sizeof kind->text, "%s", text);
    return kind;
}

static void tell_once(tlrs_relay *relay, const char *text) {
    struct tlrs_relayed *kind = kind_of(relay, text);
    if (!kind || !kind->told) tlrs_warn(relay->real, "%s", text);
    if (kind) kind->told = true;
}

static void hear(void *state, bool is_warning, const char *text) {
    tlrs_relay *relay = state;
    if (!is_warning)
        tlrs_note(relay->real, "%s", text);
    else if (relay->real->ranks.rank == 0)
        tell_once(relay, text);
    else
        kind_of(relay, text);
}

void tlrs_relay_start(const tlrs_context *context, tlrs_relay *relay) {
    *relay = (tlrs_relay){.context = *context, .real = context};
    relay->context.ranks.rank = 0;
    relay->context.listener = (tlrs_listener){.state = relay, .message = hear};
}

void tlrs_relay_flush(tlrs_relay *relay) {
    const tlrs_ranks *ranks = &relay->real->ranks;
    for (;;) {
        struct tlrs_relayed waiting = {.told = true};
        for (int i = 0; i < relay->count && waiting.told; i++) waiting = relay->kinds[i];
        double sender = waiting.told ? -1 : ranks->rank;
        tlrs_ranks_max(ranks, &sender, 1);
        if (sender < 0) return;
        tlrs_ranks_broadcast(ranks, (int)sender, waiting.text, sizeof waiting.text);
        tell_once(relay, waiting.text);
    }
}
