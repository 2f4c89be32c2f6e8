#include "survey/regular/binning.h"

#include "core/scratch.h"
#include "survey/regular/velocity_scan.h"

#include <string.h>

/* These are in spacings. A trace that moves no further than the first is left as it is, and one
 * that moves by the second counts half as much as one that does not move. */
static const double NO_MOVE = 2e-3, HALF_WEIGHT = 0.2;

typedef struct {
    const tlrs_assembly *assembly;
    tlrs_recorded_traces recorded;
    tlrs_moveout *moveout;
    tlrs_pair_block block;
    double *total_weight; /* [cell] */
    int64_t waiting, *traces, *cells;
    double *weights;
    tlrs_progress progress;
} binner;

/* Returns the trace's weight. With ghosts, the depths are left to their removal. */
static double move_trace(const binner *work, int64_t i) {
    const tlrs_regular *plan = work->assembly->regular;
    const tlrs_trace_header *header = &work->recorded.headers[i];
    const int64_t count = plan->stations.count;
    const double *source = plan->stations.xyz + 3 * work->block.stations[work->cells[i] / count];
    const double *receiver = plan->stations.xyz + 3 * (work->cells[i] % count);
    const tlrs_move move = {
        tlrs_map_distance(header->source, header->receiver), tlrs_map_distance(source, receiver),
        work->assembly->job->regular.deghost
            ? 0
            : header->source[2] - source[2] + header->receiver[2] - receiver[2]};
    if (fabs(move.to - move.from) + fabs(move.rise) > NO_MOVE * plan->map.spacing)
        tlrs_moveout_apply(work->moveout, move,
                           work->recorded.spectra + i * work->recorded.axis.bins.count);
    const double moved = hypot(tlrs_map_distance(header->source, source),
                               tlrs_map_distance(header->receiver, receiver));
    return 1 / (1 + pow(moved / (HALF_WEIGHT * plan->map.spacing), 2));
}

/* Traces join their cell's mean in the order of the files, so threads change no bit of it. */
static tlrs_status flush(binner *work, tlrs_error *err) {
    const int64_t bins = work->recorded.axis.bins.count;
    TLRS_TRY(tlrs_recorded_traces_read(&work->recorded, work->traces, work->waiting, err));
#pragma omp parallel for schedule(dynamic, 16)
    for (int64_t i = 0; i < work->waiting; i++) work->weights[i] = move_trace(work, i);
    for (int64_t i = 0; i < work->waiting; i++) {
        const tlrs_c32 *from = work->recorded.spectra + i * bins;
        tlrs_c32 *mean = work->block.values + work->cells[i] * bins;
        double *total = &work->total_weight[work->cells[i]];
        if (*total == 0) memset(mean, 0, (size_t)bins * sizeof *mean);
        *total += work->weights[i];
        const float share = (float)(work->weights[i] / *total);
        for (int64_t bin = 0; bin < bins; bin++) mean[bin] += share * (from[bin] - mean[bin]);
    }
    work->progress.done += (double)work->waiting;
    tlrs_report(work->assembly->context, work->progress);
    work->waiting = 0;
    return TLRS_OK;
}

static tlrs_status enqueue(void *state, int64_t trace, int64_t cell, tlrs_error *err) {
    binner *work = state;
    work->traces[work->waiting] = trace;
    work->cells[work->waiting++] = cell;
    return work->waiting == work->recorded.capacity ? flush(work, err) : TLRS_OK;
}

static tlrs_status choose_velocity(const binner *work, double *estimate, tlrs_error *err) {
    const tlrs_assembly *assembly = work->assembly;
    const tlrs_regular *plan = assembly->regular;
    const double water = assembly->job->regular.water_velocity;
    const double rise = assembly->job->regular.deghost ? 0 : 2 * plan->moves.largest_rise;
    if (plan->moveout.count) {
        tlrs_moveout_use(work->moveout, &plan->moveout);
        return TLRS_OK;
    }
    if (plan->moves.largest_change + rise > NO_MOVE * plan->map.spacing) {
        TLRS_TRY(tlrs_velocity_scan(&work->recorded, work->moveout, estimate, err));
        if (*estimate > 0)
            tlrs_note(assembly->context,
                      "correcting for the moves at %.4g m/s, which fits neighbouring traces best; "
                      "{moveout} gives another",
                      *estimate);
        else
            tlrs_warn(assembly->context,
                      "the traces' order gives no velocity for their moves, so %.4g m/s is used; "
                      "give {moveout}",
                      water);
    }
    tlrs_moveout_use(work->moveout,
                     &(tlrs_rms_velocity){1, (double[]){0, *estimate > 0 ? *estimate : water}});
    return TLRS_OK;
}

tlrs_status tlrs_bin_traces(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                            tlrs_moveout *moveout, const tlrs_pair_table *table,
                            tlrs_regular_summary *summary, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t count = assembly->regular->stations.count;
    binner work = {.assembly = assembly,
                   .moveout = moveout,
                   .progress = {"traces", 0, (double)assembly->regular->moves.placed, -1}};
    int64_t *numbers;
    TLRS_TRY(tlrs_recorded_traces_make(scratch, assembly, axis, &work.recorded, err));
    TLRS_TRY(choose_velocity(&work, &summary->moveout_velocity, err));
    TLRS_TRY(tlrs_pair_block_make(scratch, assembly, table->bins, count * (int64_t)sizeof(double),
                                  &work.block, err));
    const int64_t step = work.block.count;
    TLRS_ALLOC(scratch, work.total_weight, step * count, err);
    TLRS_ALLOC(scratch, work.traces, work.recorded.capacity, err);
    TLRS_ALLOC(scratch, work.cells, work.recorded.capacity, err);
    TLRS_ALLOC(scratch, work.weights, work.recorded.capacity, err);
    TLRS_ALLOC(scratch, numbers, count, err);
    for (int64_t i = 0; i < count; i++) numbers[i] = i;
    tlrs_report(assembly->context, work.progress);
    for (int64_t first = 0; first < count; first += step) {
        work.block.stations = numbers + first;
        work.block.count = tlrs_min(step, count - first);
        memset(work.total_weight, 0, (size_t)(step * count) * sizeof *work.total_weight);
        TLRS_TRY(tlrs_trace_index_visit(assembly->index,
                                        &(tlrs_row_choice){numbers, {first, step}, false}, enqueue,
                                        &work, err));
        if (work.waiting) TLRS_TRY(flush(&work, err));
        TLRS_TRY(tlrs_pair_table_write(table, &work.block, err));
    }
    return TLRS_OK;
}
