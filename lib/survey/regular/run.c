#include "core/parallel.h"
#include "core/scratch.h"
#include "io/output/checkpoint.h"
#include "survey/regular/binning.h"
#include "survey/regular/deghost.h"

#include <complex.h>
#include <fftw3.h>
#include <omp.h>
#include <string.h>

/* Moveout takes a frequency from a higher one, so the table keeps more of them than the output. */
static const double BAND_MARGIN = 1.25;

typedef struct {
    const tlrs_assembly *assembly;
    const tlrs_trace_target *target;
    tlrs_trace_target axis; /* of the table */
    tlrs_moveout *moveout;
    tlrs_pair_table table;
    tlrs_pair_block block;
    float *values; /* as the sink takes them */
    /* Only for traces in time. */
    tlrs_c32 **spectra; /* [thread] */
    float **periods;
    fftwf_plan to_time;
} regulariser;

static tlrs_status fill_table(tlrs_pool *pool, regulariser *work, tlrs_regular_summary *summary,
                              tlrs_error *err) {
    TLRS_SCRATCH(first_pass);
    const tlrs_assembly *assembly = work->assembly;
    const tlrs_import_job *job = assembly->job;
    const tlrs_regular *plan = assembly->regular;
    TLRS_TRY(
        tlrs_moveout_make(pool, &work->axis, job->regular.water_velocity, &work->moveout, err));
    tlrs_pair_table binned = {assembly->context, &plan->coverage, work->moveout,
                              work->axis.bins.count, .stored = TLRS_PAIR_RECORDED};
    TLRS_TRY(
        tlrs_pair_table_open(job->regular.deghost ? first_pass : pool, job->output, &binned, err));
    TLRS_TRY(tlrs_bin_traces(assembly, &work->axis, work->moveout, &binned, summary, err));
    if (plan->infill.count) tlrs_moveout_use(work->moveout, &plan->infill);
    work->table = binned;
    if (!job->regular.deghost) return TLRS_OK;
    /* The infilled traces carry the filters across the gaps, and are then made afresh. */
    work->table.stored = TLRS_PAIR_INFILLED;
    TLRS_TRY(tlrs_pair_table_open(pool, job->output, &work->table, err));
    TLRS_TRY(
        tlrs_deghost_gathers(assembly, &work->axis, TLRS_BY_SOURCE, &binned, &work->table, err));
    tlrs_pool_release(first_pass);
    TLRS_TRY(tlrs_deghost_gathers(assembly, &work->axis, TLRS_BY_RECEIVER, &work->table,
                                  &work->table, err));
    work->table.stored = TLRS_PAIR_MIRRORED;
    return TLRS_OK;
}

static void destroy_plan(void *plan) {
    fftwf_destroy_plan(plan);
}

static tlrs_status plan_transform(tlrs_pool *pool, regulariser *work, tlrs_error *err) {
    TLRS_ALLOC(pool, work->spectra, tlrs_thread_count(), err);
    TLRS_ALLOC(pool, work->periods, tlrs_thread_count(), err);
    for (int thread = 0; thread < tlrs_thread_count(); thread++) {
        TLRS_ALLOC(pool, work->spectra[thread], work->axis.bins.count, err);
        TLRS_ALLOC(pool, work->periods[thread], work->axis.nfft, err);
    }
    work->to_time =
        fftwf_plan_dft_c2r_1d((int)work->axis.nfft, *work->spectra, *work->periods, FFTW_ESTIMATE);
    return tlrs_pool_defer(pool, destroy_plan, work->to_time, err);
}

static void arrange(const regulariser *work) {
    const tlrs_trace_target *target = work->target;
    const int64_t cells = work->block.count * work->table.coverage->count, bins = work->table.bins;
#pragma omp parallel for schedule(static)
    for (int64_t cell = 0; cell < cells; cell++) {
        const tlrs_c32 *from = work->block.values + cell * bins;
        if (!target->length) {
            for (int64_t i = 0; i < target->bins.count; i++)
                ((tlrs_c32 *)work->values)[i * cells + cell] = from[target->bins.first + i];
            continue;
        }
        tlrs_c32 *spectrum = work->spectra[omp_get_thread_num()];
        float *period = work->periods[omp_get_thread_num()];
        for (int64_t i = 0; i < bins; i++) spectrum[i] = from[i] / (float)target->nfft;
        fftwf_execute_dft_c2r(work->to_time, spectrum, period);
        memcpy(work->values + cell * target->length, period,
               (size_t)target->length * sizeof *period);
    }
}

/* Gives the station of each row of the output. */
static tlrs_status make_output(tlrs_pool *pool, regulariser *work, int64_t **stations,
                               tlrs_error *err) {
    const tlrs_assembly *assembly = work->assembly;
    const int64_t count = assembly->regular->stations.count;
    const int64_t row_values =
        count * (work->target->length ? work->target->length : 2 * work->target->bins.count);
    if (work->target->length) TLRS_TRY(plan_transform(pool, work, err));
    TLRS_TRY(tlrs_pair_block_make(pool, assembly, work->table.bins,
                                  row_values * (int64_t)sizeof(float), &work->block, err));
    work->block.by_receiver = assembly->job->gather_by == TLRS_BY_RECEIVER;
    TLRS_RESERVE(pool, work->values, work->block.count * row_values, err);
    TLRS_ALLOC(pool, *stations, assembly->row_count, err);
    for (int64_t i = 0; i < count; i++)
        if (assembly->place[i] >= 0) (*stations)[assembly->place[i]] = i;
    return TLRS_OK;
}

tlrs_status tlrs_regular_run(const tlrs_assembly *assembly, const tlrs_trace_target *target,
                             tlrs_block_sink *sink, void *state, tlrs_import_summary *summary,
                             tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_context *context = assembly->context;
    const double wanted = BAND_MARGIN * (double)(target->bins.first + target->bins.count);
    regulariser work = {.assembly = assembly, .target = target, .axis = *target};
    int64_t done = 0, *stations;
    work.axis.bins = (tlrs_span){0, tlrs_min((int64_t)ceil(wanted), target->nfft / 2 + 1)};
    work.axis.length = 0;
    while (tlrs_checkpoint_recall(context->checkpoint, &done, sizeof done)) continue;
    summary->resumed = done;
    tlrs_note_resumption(context, done, assembly->row_count, "gathers");
    if (done == assembly->row_count) return TLRS_OK;
    TLRS_TRY(fill_table(scratch, &work, &summary->regular, err));
    TLRS_TRY(make_output(scratch, &work, &stations, err));
    tlrs_progress progress = {"gathers", 0, (double)(assembly->row_count - done), -1};
    tlrs_report(context, progress);
    while (done < assembly->row_count) {
        work.block.stations = stations + done;
        work.block.count = tlrs_min(work.block.count, assembly->row_count - done);
        TLRS_TRY(tlrs_pair_table_read(&work.table, &work.block, err));
        arrange(&work);
        TLRS_TRY(sink(state, (tlrs_span){done, work.block.count}, work.values, err));
        done += work.block.count;
        TLRS_TRY(tlrs_checkpoint_save(context->checkpoint, &done, sizeof done, err));
        progress.done += (double)work.block.count;
        tlrs_report(context, progress);
    }
    return TLRS_OK;
}
