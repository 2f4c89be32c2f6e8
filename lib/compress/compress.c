#include "backend/cpu/instructions.h"
#include "compress/draft.h"
#include "compress/storage.h"
#include "core/parallel.h"

#include <math.h>
#include <string.h>

enum { MOST_TRIES = 8 };
static const double FLOAT_NOISE = 3e-7; /* by which another expansion may differ from ours */
static const double AIM = 0.995, GOOD_ENOUGH = 0.95; /* shares of the budget */

typedef struct {
    const tlrs_tiling *receivers;
    tlrs_c32 *slice, *rows;
    double *energy;
} sorting;

static tlrs_status sort_row(void *state, int64_t source, int thread, tlrs_error *err) {
    (void)err;
    const sorting *work = state;
    const int64_t count = work->receivers->station_count;
    tlrs_c32 *row = work->slice + source * count, *copy = work->rows + thread * count;
    memcpy(copy, row, (size_t)count * sizeof *row);
    for (int64_t r = 0; r < count; r++) row[r] = copy[work->receivers->station[r]];
    work->energy[source] = tlrs_energy(copy, count);
    return TLRS_OK;
}

/* Sorts the receivers in place, which makes each row of a tile contiguous. */
static tlrs_status sort_receivers(const tlrs_tiling *tiling, tlrs_c32 *slice, double *energy,
                                  tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t sources = tiling[TLRS_SOURCES].station_count;
    sorting work = {.receivers = &tiling[TLRS_RECEIVERS], .slice = slice};
    TLRS_ALLOC(scratch, work.rows, work.receivers->station_count * tlrs_thread_count(), err);
    TLRS_ALLOC(scratch, work.energy, sources, err);
    TLRS_TRY(tlrs_parallel_for(sources, sort_row, &work, err));
    for (int64_t s = 0; s < sources; s++) *energy += work.energy[s];
    return TLRS_OK;
}

/* The planned loss is close to the true one but not equal, so the plan is corrected by what is
 * measured until the true loss lies just inside the budget. */
static tlrs_status fit_budget(tlrs_pool *result, tlrs_draft *draft, tlrs_matrix *matrix,
                              double *loss, tlrs_error *err) {
    double allowance = AIM * draft->budget - draft->basis_loss;
    for (int tries = 1;; tries++) {
        double price;
        const tlrs_cost planned = tlrs_draft_spend(draft, tlrs_draft_choose_tiles,
                                                   tries < MOST_TRIES ? allowance : 0, &price);
        tlrs_pool_release(result);
        TLRS_TRY(tlrs_draft_encode(result, draft, matrix, loss, err));
        const bool within = *loss <= draft->budget;
        const bool as_planned = *loss >= planned.loss + GOOD_ENOUGH * draft->budget - allowance;
        if (within ? as_planned || tries > 1 : price == 0) return TLRS_OK;
        const double caution = 0.004 * (1 << tries) * draft->budget;
        allowance = planned.loss + draft->budget - *loss - caution;
    }
}

static tlrs_status attempt(tlrs_pool *result, tlrs_draft *draft, tlrs_matrix *matrix, double *loss,
                           tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    bool shared = false;
    TLRS_TRY(tlrs_draft_start(scratch, draft, err));
    if (draft->rule->shared_bases && !draft->thorough)
        TLRS_TRY(tlrs_draft_share_bases(draft, &shared, err));
    if (shared) TLRS_TRY(tlrs_draft_project(draft, err));
    TLRS_TRY(tlrs_draft_measure_rounding(draft, err));
    return fit_budget(result, draft, matrix, loss, err);
}

tlrs_status tlrs_matrix_compress(tlrs_pool *pool, const tlrs_tiling *tiling,
                                 const tlrs_compression *rule, tlrs_c32 *slice, tlrs_matrix *matrix,
                                 tlrs_error *err) {
    tlrs_pool *result;
    TLRS_TRY(tlrs_instructions_choose(&(tlrs_instructions){0}, err));
    TLRS_ALLOC(pool, result, 1, err);
    TLRS_TRY(tlrs_pool_adopt(pool, result, err));
    double energy = 0, loss = INFINITY;
    TLRS_TRY(sort_receivers(tiling, slice, &energy, err));

    /* A power of two scales exactly, so dense fp32 tiles lose nothing and any tolerance is met. */
    const double norm = sqrt(energy),
                 unit = norm > 0 ? ldexp(1, (int)tlrs_max(-126, tlrs_min(126, ilogb(norm)))) : 1;
    const double tolerance = fmax(0, rule->tolerance - FLOAT_NOISE);
    const tlrs_draft start = {.tiling = tiling,
                              .rule = rule,
                              .slice = slice,
                              .unit = unit,
                              .energy = energy / (unit * unit),
                              .budget = tolerance * tolerance * energy / (unit * unit)};
    for (int thorough = 0; thorough < 2 && loss > start.budget; thorough++) {
        tlrs_draft draft = start;
        draft.thorough = thorough;
        TLRS_TRY(attempt(result, &draft, matrix, &loss, err));
    }
    if (isnan(loss))
        return TLRS_FAIL(
            err, TLRS_ENUMERIC,
            "compression gave NaN; check the BLAS library, or try OPENBLAS_CORETYPE=Haswell");
    matrix->factors.unit = unit;
    matrix->factors.norm = norm;
    matrix->factors.error = norm > 0 ? sqrt(loss / start.energy) : 0;
    return TLRS_OK;
}
