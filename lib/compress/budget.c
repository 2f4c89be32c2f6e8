/* Spends the error budget where it saves most bytes. Every choice minimises loss + price * bytes
 * at one price for the whole slice, and bisection finds the price. */
#include "compress/draft.h"

#include <math.h>

static double total(tlrs_cost cost, double price) {
    return cost.loss + price * cost.bytes;
}

tlrs_cost tlrs_draft_best_precision(const tlrs_draft *draft, double price, double energy,
                                    const float *rounding, int64_t length, int *precision) {
    tlrs_cost best = {INFINITY, 0};
    *precision = TLRS_FP32;
    for (int p = 0; p < TLRS_PRECISION_COUNT; p++) {
        const tlrs_cost cost = {energy * rounding[p],
                                (double)(length * tlrs_value_bytes(p)) + sizeof(float)};
        if (!tlrs_draft_allows(draft, p) || total(cost, price) > total(best, price)) continue;
        best = cost;
        *precision = p;
    }
    return best;
}

/* The terms are stored in order, finest precision first, so each is at most as fine as the last. */
static tlrs_cost choose_factored(const tlrs_draft *draft, const tlrs_draft_tile *tile,
                                 int64_t length, double price, tlrs_panel *panel) {
    *panel = (tlrs_panel){.kind = TLRS_PANEL_ABSENT};
    if (tile->svd.rank < 0) return (tlrs_cost){tile->energy, 0};
    tlrs_cost sum = {tile->svd.residual, 0};
    int64_t k = 0;
    for (int finest = TLRS_FP32; k < tile->svd.rank; k++) {
        float rounding[TLRS_PRECISION_COUNT];
        for (int p = 0; p < TLRS_PRECISION_COUNT; p++)
            rounding[p] = p < finest ? 2 : tile->rounding[k][p];
        const tlrs_cost cost =
            tlrs_draft_best_precision(draft, price, tile->svd.energy[k], rounding, length, &finest);
        if (total(cost, price) >= tile->svd.energy[k]) break;
        panel->kind = TLRS_PANEL_VECTORS;
        panel->count[finest]++;
        tlrs_cost_add(&sum, cost);
    }
    for (; k < tile->svd.rank; k++) sum.loss += tile->svd.energy[k];
    return sum;
}

static tlrs_cost choose_tile(tlrs_draft *draft, int64_t index, double price) {
    const tlrs_draft_tile *tile = &draft->tiles[index];
    tlrs_panel *panel = &draft->panels[draft->strip_count + index];
    const int64_t sources = tlrs_draft_strip_of(draft, index, TLRS_SOURCES)->length,
                  receivers = tlrs_draft_strip_of(draft, index, TLRS_RECEIVERS)->length;
    tlrs_cost best = choose_factored(draft, tile, sources + receivers, price, panel);
    for (int p = 0; p < TLRS_PRECISION_COUNT && sources * receivers > 0; p++) {
        const tlrs_cost cost = {
            tile->dense_rounding[p],
            (double)(receivers * (sources * tlrs_value_bytes(p) + (int64_t)sizeof(float)))};
        if (!tlrs_draft_allows(draft, p) || total(cost, price) >= total(best, price)) continue;
        best = cost;
        *panel = (tlrs_panel){.kind = TLRS_PANEL_DENSE};
        panel->count[p] = (uint16_t)receivers;
    }
    best.loss += tile->lost;
    return best;
}

/* The sum runs in fixed shares, so that the threads cannot change the rounding. */
tlrs_cost tlrs_draft_choose_tiles(tlrs_draft *draft, double price) {
    enum { SHARES = 64 };
    tlrs_cost parts[SHARES], sum = {0};
#pragma omp parallel for if (draft->tile_count > 4 * SHARES)
    for (int i = 0; i < SHARES; i++) {
        tlrs_cost part = {0};
        for (int64_t index = i; index < draft->tile_count; index += SHARES)
            tlrs_cost_add(&part, choose_tile(draft, index, price));
        parts[i] = part;
    }
    for (int i = 0; i < SHARES; i++) tlrs_cost_add(&sum, parts[i]);
    return sum;
}

tlrs_cost tlrs_draft_spend(tlrs_draft *draft, tlrs_cost (*choose)(tlrs_draft *, double),
                           double budget, double *price) {
    double fits = 1e-14 * budget, exceeds = draft->energy;
    *price = 0;
    while (fits > 0 && exceeds > 1.002 * fits) {
        const double middle = sqrt(fits * exceeds);
        if (choose(draft, middle).loss <= budget)
            *price = fits = middle;
        else
            exceeds = middle;
    }
    return choose(draft, *price);
}
