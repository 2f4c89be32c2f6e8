/* The memory of a batch, and the loading of its windows and direct arrivals. */
#include "problems/marchenko/focusing.h"

enum { EDGE, DELAY, AMPLITUDE, CENTRE };

static int64_t tables(const tlrs_focusing_problem *problem) {
    return CENTRE + problem->tilted;
}

double tlrs_longest_traveltime(const tlrs_arrival *arrival, int64_t stations) {
    double longest = 0;
    for (int64_t r = 0; r < stations; r++)
        longest = arrival->traveltime[r] > longest ? arrival->traveltime[r] : longest;
    for (int64_t r = 0; arrival->opposite && r < stations; r++)
        longest = fmax(longest, arrival->opposite[r]);
    return longest;
}

tlrs_span tlrs_window_span(const tlrs_sampling *sampling, double longest_traveltime,
                           double offset) {
    const int64_t limit = tlrs_min(sampling->nt - 1, (sampling->nfft - 1) / 2);
    const int64_t reach =
        (int64_t)fmin((double)limit, fmax(0, (longest_traveltime - offset) / sampling->dt));
    return (tlrs_span){-reach, 2 * reach + 1};
}

tlrs_span tlrs_clip_span(tlrs_span span, int64_t first, int64_t end) {
    first = tlrs_min(tlrs_max(span.first, first), end - 1);
    return (tlrs_span){first, tlrs_max(1, tlrs_min(span.first + span.count, end) - first)};
}

static int64_t halves(const tlrs_solver_settings *settings) {
    return tlrs_solves_the_pair(settings->method) ? 2 : 1;
}

static int64_t scratch_samples(const tlrs_focusing_problem *problem,
                               const tlrs_solver_settings *settings, int which) {
    return tlrs_max(problem->direct_samples,
                    problem->window_samples * (which == 0 ? halves(settings) : 1));
}

void tlrs_focusing_add_needs(const tlrs_focusing_problem *problem,
                             const tlrs_solver_settings *settings, tlrs_job_needs *needs) {
    const int64_t stations = needs->kernel->survey.receivers.count,
                  blocks = halves(settings) * (tlrs_solver_domain_blocks(settings) + 1);
    needs->columns_each = 2 * halves(settings) - 1;
    needs->input.time_samples += stations * problem->direct_samples;
    needs->device.spectrum_traces += (1 + 2 * halves(settings)) * stations;
    needs->device.time_samples +=
        stations * (blocks * problem->window_samples + problem->direct_samples + tables(problem) +
                    scratch_samples(problem, settings, 0) + scratch_samples(problem, settings, 1));
    needs->host.time_samples += stations * 2 * tables(problem);
}

static tlrs_status make_blocks(tlrs_focusing *f, tlrs_error *err) {
    tlrs_device *device = f->job->device;
    const int64_t width = f->window.width, signals = f->traces.count * width,
                  rows = halves(&f->settings) * f->problem.window_samples * f->traces.count;
    tlrs_pool_release(&f->blocks);
    TLRS_DEVICE_ALLOC(&f->blocks, device, f->direct.values, f->problem.direct_samples * signals,
                      err);
    for (int i = 0; i < 2; i++)
        TLRS_DEVICE_ALLOC(&f->blocks, device, f->scratch[i],
                          scratch_samples(&f->problem, &f->settings, i) * signals, err);
    const int64_t arrival_size = f->problem.direct_samples * f->traces.count;
    if (!f->pulse.values)
        TLRS_TRY(tlrs_job_inbox(&f->blocks, f->job, arrival_size, arrival_size, &f->inbox, err));
    return tlrs_solver_make(
        &f->blocks,
        &(tlrs_operator){.device = device, .width = width, .domain_rows = rows, .range_rows = rows},
        &f->settings, &f->solver, err);
}

static tlrs_status make_convolver(tlrs_pool *pool, const tlrs_focusing *f, int64_t width,
                                  tlrs_convolver *convolver, tlrs_error *err) {
    const tlrs_survey *survey = &f->job->needs.kernel->survey;
    TLRS_TRY(tlrs_product_make(pool, &f->job->packed, width, &convolver->product, err));
    return tlrs_job_transform(pool, f->job, survey->receivers.count, width, 2 * survey->sampling.nt,
                              f->problem.window_samples, &convolver->transform, err);
}

static tlrs_status make_constants(tlrs_pool *pool, tlrs_focusing *f, tlrs_error *err) {
    tlrs_device *device = f->job->device;
    const tlrs_pulse *pulse = tlrs_arrivals_pulse(f->problem.direct);
    double ones[TLRS_WIDEST_BLOCK];
    for (int64_t c = 0; c < f->window.width; c++) ones[c] = 1;
    f->ones = tlrs_device_clone(pool, device, ones, f->window.width * (int64_t)sizeof *ones, err);
    if (!f->ones) return TLRS_ENOMEM;
    if (!pulse || !device->is_gpu) return TLRS_OK;
    f->pulse = *pulse;
    f->pulse.values = tlrs_device_clone(pool, device, pulse->values,
                                        pulse->count * (int64_t)sizeof *pulse->values, err);
    return f->pulse.values ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status tlrs_focusing_make(tlrs_pool *pool, const tlrs_job *job,
                               const tlrs_focusing_problem *problem,
                               const tlrs_solver_settings *settings, int64_t width,
                               tlrs_focusing *focusing, tlrs_error *err) {
    const tlrs_survey *survey = &job->needs.kernel->survey;
    tlrs_device *device = job->device;
    tlrs_focusing *f = focusing;
    *f = (tlrs_focusing){.job = job,
                         .problem = *problem,
                         .settings = *settings,
                         .traces = tlrs_job_traces(job, survey->receivers.count),
                         .direct.pitch = width};
    f->settings.stepper = tlrs_stepper_for(device);
    f->settings.stop_on_residual = true;
    const int64_t spectrum = tlrs_job_spectrum_rows(job, survey->receivers.count) * width,
                  signals = f->traces.count * width;
    TLRS_TRY(tlrs_pool_adopt(pool, &f->blocks, err));
    TLRS_TRY(tlrs_arrivals_alloc(pool, problem->direct, width, &f->arrivals, err));
    TLRS_STAGING_ALLOC(pool, device, f->table_host, tables(problem) * signals, err);
    TLRS_DEVICE_ALLOC(pool, device, f->table, tables(problem) * signals, err);
    TLRS_DEVICE_ALLOC(pool, device, f->sums, width, err);
    f->window = (tlrs_window){f->traces.count, width, f->table,
                              (float)fmin(1e30, survey->sampling.dt / problem->taper),
                              problem->tilted ? f->table + CENTRE * signals : NULL};
    TLRS_DEVICE_ALLOC(pool, device, f->scattered, spectrum, err);
    TLRS_DEVICE_ALLOC(pool, device, f->response, halves(settings) * spectrum, err);
    TLRS_DEVICE_ALLOC(pool, device, f->spare, halves(settings) * spectrum, err);
    TLRS_TRY(make_constants(pool, f, err));
    TLRS_TRY(make_convolver(pool, f, width, &f->single, err));
    if (halves(settings) == 2) TLRS_TRY(make_convolver(pool, f, 2 * width, &f->pair, err));
    return make_blocks(f, err);
}

static tlrs_span direct_span(const tlrs_focusing *f, const tlrs_arrival *arrivals, int64_t count) {
    const int64_t nt = f->job->needs.kernel->survey.sampling.nt;
    int64_t first = INT32_MAX, end = -INT32_MAX;
    for (const tlrs_arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
        if (arrival->samples.count == 0) continue;
        first = tlrs_min(first, arrival->samples.first);
        end = tlrs_max(end, arrival->samples.first + arrival->samples.count);
    }
    return tlrs_clip_span((tlrs_span){first, end - first}, 1 - nt, nt);
}

/* Settles the batch's samples, and grows the blocks if it reaches further than was foreseen. */
static tlrs_status fit_spans(tlrs_focusing *f, tlrs_error *err) {
    const tlrs_survey *survey = &f->job->needs.kernel->survey;
    double longest = 0;
    for (int64_t c = 0; c < f->count; c++)
        longest = fmax(longest, tlrs_longest_traveltime(&f->arrivals[c], survey->receivers.count));
    f->window_span = tlrs_window_span(&survey->sampling, longest, f->problem.offset);
    f->direct.samples = direct_span(f, f->arrivals, f->count);
    if (f->window_span.count <= f->problem.window_samples &&
        f->direct.samples.count <= f->problem.direct_samples)
        return TLRS_OK;
    f->problem.window_samples = tlrs_max(f->problem.window_samples, f->window_span.count);
    f->problem.direct_samples = tlrs_max(f->problem.direct_samples, f->direct.samples.count);
    return make_blocks(f, err);
}

static void load_tables(const tlrs_focusing *f) {
    const int64_t width = f->window.width, signals = f->traces.count * width;
    const double dt = f->job->needs.kernel->survey.sampling.dt;
#pragma omp parallel for if (signals > 1 << 14)
    for (int64_t i = 0; i < f->traces.count; i++)
        for (int64_t c = 0; c < width; c++) {
            const double traveltime =
                c < f->count ? f->arrivals[c].traveltime[f->traces.first + i] : 0;
            const double opposite = c < f->count && f->problem.tilted
                                        ? f->arrivals[c].opposite[f->traces.first + i]
                                        : traveltime;
            float *entry = f->table_host + i * width + c;
            entry[EDGE * signals] = (float)(((traveltime + opposite) / 2 - f->problem.offset) / dt);
            if (f->problem.tilted)
                entry[CENTRE * signals] = (float)((opposite - traveltime) / 2 / dt);
            entry[DELAY * signals] = (float)(traveltime / dt);
            entry[AMPLITUDE * signals] =
                c < f->count ? f->arrivals[c].amplitude[f->traces.first + i] : 0;
        }
    tlrs_device_transfer(f->job->device, f->table, f->table_host,
                         tables(&f->problem) * signals * (int64_t)sizeof *f->table);
}

static tlrs_status fill_arrival(const tlrs_order *order, int64_t column, float *values,
                                tlrs_error *err) {
    const tlrs_focusing *f = order->state;
    return tlrs_arrivals_samples(f->problem.direct, &f->ordered.arrivals[column], f->traces,
                                 f->ordered.samples, values, err);
}

static tlrs_order place_order(tlrs_focusing *f, const tlrs_arrival *arrivals, int64_t count) {
    f->ordered.arrivals = arrivals;
    f->ordered.samples = direct_span(f, arrivals, count);
    return (tlrs_order){.fill = fill_arrival,
                        .state = f,
                        .batch = {arrivals->point, count},
                        .pieces = count,
                        .piece_size = f->ordered.samples.count * f->traces.count};
}

/* A tilted batch is loaded again before the next one, which must then keep out of the inbox. */
void tlrs_focusing_expect(tlrs_focusing *focusing, const tlrs_arrival *arrivals, int64_t count) {
    if (!focusing->inbox || focusing->problem.tilted) return;
    const tlrs_order order = place_order(focusing, arrivals, count);
    tlrs_inbox_expect(focusing->inbox, &order);
}

static tlrs_status load_arrivals(tlrs_focusing *f, tlrs_error *err) {
    TLRS_TRY(fit_spans(f, err));
    load_tables(f);
    const tlrs_time_shape shape = {f->direct.samples.count, f->traces.count, f->window.width};
#ifdef TLRS_HAVE_CUDA
    const int64_t signals = shape.traces * shape.width;
    if (f->pulse.values)
        tlrs_cuda_pulses(f->job->device, f->pulse, f->table + DELAY * signals,
                         f->table + AMPLITUDE * signals, signals, f->direct);
    if (f->pulse.values) return TLRS_OK;
#endif
    const tlrs_order order = place_order(f, f->arrivals, f->count);
    return tlrs_inbox_take_columns(f->inbox, &order, shape, f->direct.values, err);
}

tlrs_status tlrs_focusing_load(tlrs_focusing *focusing, int64_t count, tlrs_error *err) {
    tlrs_focusing *f = focusing;
    f->count = count;
    TLRS_TRY(tlrs_agree(&f->job->group, load_arrivals(f, err), err));
    const tlrs_block first_arrival =
        tlrs_focusing_block(f, f->scratch[0], tlrs_reversed(f->direct.samples));
    TLRS_FOCUSING_MIX(f, first_arrival, {f->direct, .gain = 1, .reversed = true});
    tlrs_transform_to_spectrum(f->single.transform, first_arrival.samples, first_arrival.values,
                               f->spare);
    f->single.product.apply(&f->single.product, TLRS_FORWARD, f->spare, f->scattered);
    return TLRS_OK;
}
