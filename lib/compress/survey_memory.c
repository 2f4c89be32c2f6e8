#include "compress/survey_memory.h"

#include "core/parallel.h"

#include <math.h>
#include <omp.h>

/* In tiles: a thread's scratch, and what one task may add between two checks. */
enum { SCRATCH_TILES = 12, TASK_TILES = 4 };
enum { CODE_BYTES = 1 << 20 }; /* A task may also bring in this much of the libraries' code. */
/* For advice: the program with its buffers, and the slices' worth that noise takes at its peak. */
static const double PROGRAM_BYTES = 48 << 20, MOST_SLICES = 5;

static int64_t slice_bytes(const tlrs_survey_plan *plan) {
    const tlrs_survey *survey = &plan->header.survey;
    return survey->sources.count * survey->receivers.count * (int64_t)sizeof(tlrs_c32);
}

static int64_t tile_bytes(const tlrs_survey_plan *plan) {
    const int64_t side = tlrs_largest_tile(plan->header.tiling);
    return side * side * (int64_t)sizeof(tlrs_c32);
}

static void lift_limits(void *threads) {
    tlrs_memory_set_cap(0);
    omp_set_num_threads(*(int *)threads);
}

static void use_threads(const tlrs_context *context, const tlrs_survey_plan *plan,
                        int64_t threads) {
    const int64_t margin = CODE_BYTES + threads * TASK_TILES * tile_bytes(plan);
    if (threads < tlrs_thread_count())
        tlrs_note(context, "using %lld thread(s), to stay within {memory}", (long long)threads);
    omp_set_num_threads((int)threads);
    tlrs_memory_set_cap(tlrs_max(1, context->memory_limit - margin));
}

bool tlrs_survey_shed_threads(const tlrs_context *context, const tlrs_survey_plan *plan) {
    if (context->memory_limit == 0 || tlrs_thread_count() == 1) return false;
    use_threads(context, plan, tlrs_thread_count() / 2);
    return true;
}

tlrs_status tlrs_survey_limit_memory(tlrs_pool *pool, const tlrs_context *context,
                                     const tlrs_survey_plan *plan, tlrs_error *err) {
    const int64_t available = tlrs_context_free_memory(context), tile = tile_bytes(plan),
                  spare = available - slice_bytes(plan);
    if (spare < TASK_TILES * tile)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: one slice takes %.3g GB but a rank has %.3g GB to spare; give it "
                         "more memory, or use fewer ranks with more threads",
                         tlrs_slice_reader_path(plan->reader, 0), 1e-9 * (double)slice_bytes(plan),
                         1e-9 * (double)available);
    if (context->memory_limit == 0) return TLRS_OK;
    int *all_threads;
    TLRS_ALLOC(pool, all_threads, 1, err);
    *all_threads = tlrs_thread_count();
    /* The scratch gets half of what is spare, and the slice's factors the rest. */
    use_threads(context, plan,
                tlrs_max(1, tlrs_min(*all_threads, spare / 2 / (SCRATCH_TILES * tile))));
    return tlrs_pool_defer(pool, lift_limits, all_threads, err);
}

tlrs_status tlrs_survey_explain_memory(const tlrs_context *context, const tlrs_survey_plan *plan,
                                       tlrs_status status, tlrs_error *err) {
    if (status != TLRS_ENOMEM || context->memory_limit == 0) return status;
    const double enough =
        fmax(2 * (double)context->memory_limit,
             PROGRAM_BYTES + MOST_SLICES * (double)slice_bytes(plan) +
                 (double)(tile_bytes(plan) * (SCRATCH_TILES + TASK_TILES) * tlrs_thread_count()));
    return TLRS_FAIL(err, TLRS_ENOMEM,
                     "%s: a slice of %.3g MB and its factors do not fit in {memory} %.0fM; raise "
                     "it to about %.0fM",
                     tlrs_slice_reader_path(plan->reader, 0), 1e-6 * (double)slice_bytes(plan),
                     ldexp((double)context->memory_limit, -20), ceil(ldexp(enough, -20)));
}
