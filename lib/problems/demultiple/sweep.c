#include "problems/demultiple/sweep.h"

#include <string.h>

enum { ROWS_AT_ONCE = 16 };

static int64_t output_bytes(const tlrs_sweep *sweep) {
    return sweep->schedule->outputs * sweep->loader.traces.count * sweep->loader.space.width *
           (int64_t)sizeof *sweep->result;
}

tlrs_status tlrs_sweep_make(tlrs_pool *pool, tlrs_job *job, const tlrs_gather_source *input,
                            int64_t width, const tlrs_schedule *schedule,
                            tlrs_solver_settings settings, tlrs_sweep *sweep, tlrs_error *err) {
    const int64_t stations = input->axes->traces.count;
    *sweep = (tlrs_sweep){.job = job, .schedule = schedule};
    TLRS_TRY(tlrs_gather_loader_make(pool, job, input, width, NULL, &sweep->loader, err));
    const int64_t signals = sweep->loader.traces.count * width;
    TLRS_STAGING_ALLOC(pool, job->device, sweep->result, schedule->outputs * signals, err);
    TLRS_STAGING_ALLOC(pool, job->device, sweep->rows,
                       ROWS_AT_ONCE * signals * job->problem->solves_each, err);
    TLRS_ALLOC(pool, sweep->delays, width * stations, err);
    TLRS_ALLOC(pool, sweep->history, width * settings.iterations, err);
    TLRS_ALLOC(pool, sweep->timing, width * stations, err);
    TLRS_ALLOC(pool, sweep->shifts, width, err);
    TLRS_ALLOC(pool, sweep->stored_delay, stations, err);
    return tlrs_projected_make(pool, job, width, schedule, settings, &sweep->projected, err);
}

tlrs_status tlrs_sweep_load(tlrs_sweep *sweep, tlrs_span batch, tlrs_span next, tlrs_error *err) {
    const tlrs_gather_source *input = sweep->loader.source;
    const int64_t stations = input->axes->traces.count;
    sweep->count = batch.count;
    for (int64_t g = 0; g < batch.count; g++) {
        int64_t least = INT64_MAX, most = 0;
        TLRS_TRY(tlrs_schedule_read_delay(input, batch.first + g, sweep->stored_delay, err));
        for (int64_t r = 0; r < stations; r++) {
            const double delay = sweep->stored_delay[input->trace[r]];
            const tlrs_trace_timing timing = tlrs_schedule_timing(sweep->schedule, delay);
            sweep->delays[g * stations + r] = (float)delay;
            sweep->timing[g * stations + r] = timing;
            least = tlrs_min(least, timing.shift);
            most = tlrs_max(most, timing.shift);
        }
        sweep->shifts[g] = (tlrs_span){least, most - least + 1};
    }
    return tlrs_gather_loader_load(&sweep->loader, batch, next, err);
}

static const tlrs_trace_timing *timing_of(const tlrs_sweep *sweep, int64_t gather) {
    return sweep->timing + gather * sweep->loader.source->axes->traces.count +
           sweep->loader.traces.first;
}

/* Just past the last right-hand side that gives this gather an output sample. */
static int64_t end_of(const tlrs_sweep *sweep, int64_t gather) {
    return gather < sweep->count ? sweep->schedule->outputs - sweep->shifts[gather].first
                                 : INT64_MIN;
}

/* From the least shift of any gather to the most. */
static tlrs_span all_shifts(const tlrs_sweep *sweep) {
    int64_t first = sweep->shifts->first, end = first;
    for (const tlrs_span *own = sweep->shifts; own < sweep->shifts + sweep->count; own++) {
        first = tlrs_min(first, own->first);
        end = tlrs_max(end, own->first + own->count);
    }
    return (tlrs_span){first, end - first};
}

/* Just past the output samples of the step that starts with right-hand side `first`. */
static int64_t outputs_end(const tlrs_sweep *sweep, int64_t first) {
    const tlrs_span shifts = all_shifts(sweep);
    return first + sweep->projected.times - 1 + shifts.first + shifts.count;
}

static void open_windows(tlrs_sweep *sweep, int64_t first) {
    const tlrs_schedule *schedule = sweep->schedule;
    tlrs_projected *p = &sweep->projected;
    const int64_t horizon = schedule->window.first + schedule->window.count;
    for (int64_t i = 0; i < sweep->loader.traces.count; i++)
        for (int64_t g = 0; g < sweep->loader.space.width; g++) {
            const tlrs_trace_timing timing = timing_of(sweep, g)[i];
            for (int64_t k = first; k < first + p->times; k++) {
                const int64_t end = tlrs_min(horizon, k + timing.shift + schedule->reach);
                tlrs_projected_set_window(
                    p, i, g * p->times + k - first,
                    (tlrs_span){timing.opens, k < end_of(sweep, g) ? end - timing.opens : 0});
            }
        }
    tlrs_equations_use_windows(
        &p->equations,
        tlrs_span_before(schedule->window, outputs_end(sweep, first) - 1 + schedule->reach));
}

/* Moves a step's output samples into the result, and adds up how they differ from the input's. */
static void collect(const tlrs_sweep *sweep, int64_t first, double *changes) {
    const tlrs_projected *p = &sweep->projected;
    const int64_t width = sweep->loader.space.width,
                  signals = sweep->loader.traces.count * width * p->times,
                  end = tlrs_min(sweep->schedule->outputs, outputs_end(sweep, first));
    for (int64_t top = tlrs_max(0, first + all_shifts(sweep).first); top < end;
         top += ROWS_AT_ONCE) {
        const int64_t bottom = tlrs_min(end, top + ROWS_AT_ONCE);
        tlrs_device_transfer(sweep->job->device, sweep->rows,
                             p->field.values + (top - p->field.samples.first) * signals,
                             (bottom - top) * signals * (int64_t)sizeof *sweep->rows);
        for (int64_t g = 0; g < sweep->count; g++)
            for (int64_t i = 0; i < sweep->loader.traces.count; i++) {
                const int64_t own = first + timing_of(sweep, g)[i].shift, signal = i * width + g;
                for (int64_t t = tlrs_max(top, own); t < tlrs_min(bottom, own + p->times); t++) {
                    const float value =
                        sweep->rows[(t - top) * signals + signal * p->times + t - own];
                    float *sample = sweep->result + t * sweep->loader.traces.count * width + signal;
                    changes[g] += ((double)value - *sample) * ((double)value - *sample);
                    *sample = value;
                }
            }
    }
}

static tlrs_status review(tlrs_sweep *sweep, tlrs_error *err) {
    const tlrs_solver *solver = &sweep->projected.equations.solver;
    const int64_t times = sweep->projected.times, iterations = solver->settings.iterations;
    tlrs_sweep_outcome *all = &sweep->outcome;
    for (int64_t c = 0; c < sweep->count * times; c++) {
        const tlrs_outcome *own = &solver->outcomes[c];
        float *worst = sweep->history + c / times * iterations;
        if (tlrs_diverges(own))
            return TLRS_FAIL(err, TLRS_ENUMERIC, "a round trip through R gains energy");
        all->iterations = tlrs_max(all->iterations, own->iterations);
        all->residual = fmax(all->residual, own->residual);
        all->unconverged += own->active;
        all->indefinite += own->indefinite;
        for (int64_t i = 0; i < iterations; i++)
            worst[i] = fmaxf(worst[i], solver->history[c * iterations + i]);
    }
    return TLRS_OK;
}

static void measure_result(const tlrs_sweep *sweep, double *energies) {
    const int64_t width = sweep->loader.space.width;
    memset(energies, 0, (size_t)width * sizeof *energies);
    for (int64_t row = 0; row < sweep->schedule->outputs * sweep->loader.traces.count; row++)
        for (int64_t g = 0; g < width; g++)
            energies[g] += (double)sweep->result[row * width + g] * sweep->result[row * width + g];
    tlrs_ranks_sum(&sweep->job->loaded.group, energies, width);
}

static tlrs_status step(tlrs_sweep *sweep, int64_t first, double *changes, tlrs_error *err) {
    const tlrs_schedule *schedule = sweep->schedule;
    const int64_t own_end = outputs_end(sweep, first),
                  next_window_end = own_end + sweep->projected.times - 1 + schedule->reach;
    open_windows(sweep, first);
    TLRS_TRY(tlrs_projected_solve(
        &sweep->projected, tlrs_span_before(schedule->field, tlrs_max(own_end, next_window_end)),
        err));
    collect(sweep, first, changes);
    return review(sweep, err);
}

tlrs_status tlrs_sweep_run(tlrs_sweep *sweep, double scale, tlrs_error *err) {
    const tlrs_job *job = sweep->job;
    tlrs_projected *p = &sweep->projected;
    double before[TLRS_WIDEST_BLOCK], after[TLRS_WIDEST_BLOCK], changes[TLRS_WIDEST_BLOCK] = {0};
    sweep->outcome = (tlrs_sweep_outcome){0};
    if (sweep->count == 0) return TLRS_OK;
    memset(sweep->history, 0,
           (size_t)(sweep->loader.space.width * p->equations.solver.settings.iterations) *
               sizeof *sweep->history);
    tlrs_device_transfer(job->device, sweep->result, sweep->loader.block.values,
                         output_bytes(sweep));
    measure_result(sweep, before);
    tlrs_projected_start(p, sweep->schedule, sweep->loader.block, scale * job->loaded.unit);
    const int64_t start = tlrs_schedule_first(sweep->schedule),
                  end = sweep->schedule->outputs - all_shifts(sweep).first;
    for (int64_t first = start; first < end; first += p->times) {
        const tlrs_status status = step(sweep, first, changes, err);
        if (status == TLRS_ENUMERIC)
            return TLRS_FAIL(err, status, "from t = %.4g s on, %s",
                             sweep->loader.source->axes->start_time +
                                 (double)first * sweep->schedule->dt,
                             err->text);
        TLRS_TRY(status);
        const double share = (double)(first - start) / (double)(end - start);
        if (!sweep->silent) tlrs_job_report(job, share, sweep->outcome.residual);
    }
    measure_result(sweep, after);
    tlrs_ranks_sum(&job->loaded.group, changes, sweep->count);
    for (int64_t g = 0; g < sweep->count; g++) {
        sweep->outcome.change =
            fmax(sweep->outcome.change, sqrt(tlrs_ratio(changes[g], before[g])));
        sweep->outcome.energy += after[g];
    }
    return TLRS_OK;
}

void tlrs_sweep_deliver(const tlrs_sweep *sweep) {
    tlrs_device_transfer(sweep->job->device, sweep->loader.block.values, sweep->result,
                         output_bytes(sweep));
}

double tlrs_sweep_reflectivity(tlrs_sweep *sweep) {
    tlrs_projected *p = &sweep->projected;
    tlrs_projected_start(p, sweep->schedule, sweep->loader.block, 1);
    open_windows(sweep, end_of(sweep, 0) - 1);
    const tlrs_block windowed = tlrs_block_in(&p->equations.space, p->work.values);
    tlrs_op_apply(&p->equations.window.op, p->data, windowed);
    return tlrs_equations_reflectivity(&p->equations, windowed, 1, sweep->job->loaded.unit);
}
