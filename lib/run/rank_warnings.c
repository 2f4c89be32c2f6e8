#include "run/rank_warnings.h"

#include <stdio.h>
#include <string.h>

static const char *remedy_of(const char *text) {
    const char *last = strrchr(text, ';');
    return last ? last : text;
}

/* NULL if the table is full. */
static struct tlrs_warning_kind *kind_of(tlrs_rank_warnings *warnings, const char *text) {
    for (int i = 0; i < warnings->count; i++)
        if (strcmp(remedy_of(warnings->kinds[i].text), remedy_of(text)) == 0)
            return &warnings->kinds[i];
    if (warnings->count == TLRS_WARNING_KINDS) return NULL;
    struct tlrs_warning_kind *kind = &warnings->kinds[warnings->count++];
    snprintf(kind->text, sizeof kind->text, "%s", text);
    return kind;
}

static void tell_once(tlrs_rank_warnings *warnings, const char *text) {
    struct tlrs_warning_kind *kind = kind_of(warnings, text);
    if (!kind || !kind->told) tlrs_warn(warnings->real, "%s", text);
    if (kind) kind->told = true;
}

static void hear(void *state, bool is_warning, const char *text) {
    tlrs_rank_warnings *warnings = state;
    if (!is_warning)
        tlrs_note(warnings->real, "%s", text);
    else if (warnings->real->ranks.rank == 0)
        tell_once(warnings, text);
    else
        kind_of(warnings, text);
}

void tlrs_rank_warnings_start(const tlrs_context *context, tlrs_rank_warnings *warnings) {
    *warnings = (tlrs_rank_warnings){.context = *context, .real = context};
    warnings->context.ranks.rank = 0;
    warnings->context.listener = (tlrs_listener){.state = warnings, .message = hear};
}

void tlrs_rank_warnings_flush(tlrs_rank_warnings *warnings) {
    const tlrs_ranks *ranks = &warnings->real->ranks;
    for (;;) {
        struct tlrs_warning_kind waiting = {.told = true};
        for (int i = 0; i < warnings->count && waiting.told; i++) waiting = warnings->kinds[i];
        double sender = waiting.told ? -1 : ranks->rank;
        tlrs_ranks_max(ranks, &sender, 1);
        if (sender < 0) return;
        tlrs_ranks_broadcast(ranks, (int)sender, waiting.text, sizeof waiting.text);
        tell_once(warnings, waiting.text);
    }
}
