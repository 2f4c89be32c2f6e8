#include "problems/mdd/upside_down.h"

#include "compress/expand.h"
#include "compress/transpose.h"
#include "mdc/to_spectrum.h"
#include "operator/window.h"
#include "problems/mdd/deconvolution.h"
#include "problems/mdd/direct_wave.h"

#include <complex.h>
#include <stdlib.h>

/* The direct wave is fitted at some nodes, to sources within so many times their depth. */
enum { FITTED_NODES = 16, FITTED_SOURCES = 64, LEAST_SOURCES = 16, REACH = 3 };
static const double TAPER = 0.5; /* periods */
static const double MOST_OVERLAP = 0.05;

/* One node's traces at a time, on the host. */
typedef struct {
    const tlrs_kernel *kernel;
    tlrs_c32 *data;
    double period;
    tlrs_loaded_kernel loaded; /* It has no slices, and only gives the spaces their shape. */
    tlrs_space spectra, times;
    tlrs_block spectrum, traces, quadrature;
    tlrs_window window;
    const tlrs_op *to_spectrum;
} workspace;

static tlrs_ray ray_of(const tlrs_survey *survey, int64_t node, int64_t source) {
    const double *a = survey->sources.xyz + 3 * node, *b = survey->receivers.xyz + 3 * source;
    return (tlrs_ray){hypot(a[0] - b[0], a[1] - b[1]), a[2], b[2]};
}

static tlrs_status make_workspace(tlrs_pool *scratch, const tlrs_context *context, workspace *work,
                                  tlrs_error *err) {
    const tlrs_survey *survey = &work->kernel->survey;
    const tlrs_span recorded = {0, survey->sampling.nt};
    tlrs_loaded_kernel *loaded = &work->loaded;
    tlrs_context alone = *context;
    tlrs_transform *transform;
    alone.ranks = tlrs_ranks_alone(&context->ranks);
    *loaded =
        (tlrs_loaded_kernel){work->kernel, alone.ranks,
                             .packed = {.trace_count[TLRS_RECEIVERS] = survey->receivers.count,
                                        .slice_count = survey->bin_count}};
    TLRS_TRY(tlrs_device_open(scratch, &alone, TLRS_DEVICE_CPU, &loaded->packed.device, err));
    TLRS_TRY(tlrs_zigzag_assign(scratch, work->kernel, 1, &loaded->assignment, err));
    work->spectra = tlrs_spectrum_space(loaded, TLRS_RECEIVERS, 1);
    work->times = tlrs_time_space(loaded, TLRS_RECEIVERS, 1, recorded);
    TLRS_TRY(tlrs_block_make(scratch, &work->spectra, work->spectra.samples, &work->spectrum, err));
    TLRS_TRY(tlrs_block_make(scratch, &work->times, recorded, &work->traces, err));
    TLRS_TRY(tlrs_block_make(scratch, &work->times, recorded, &work->quadrature, err));
    TLRS_TRY(
        tlrs_window_make(scratch, &work->times, TAPER * work->period, true, &work->window, err));
    TLRS_TRY(tlrs_kernel_transform(scratch, loaded, TLRS_RECEIVERS, 1, recorded.count,
                                   recorded.count, &transform, err));
    work->to_spectrum = tlrs_op_to_spectrum(scratch, transform, &work->times, &work->spectra);
    return tlrs_op_check(work->to_spectrum, err);
}

/* Copies a node's data, times a factor, to the spectrum or back. The spectrum is kept near 1. */
static void exchange(const workspace *work, int64_t node, bool back, tlrs_c32 factor) {
    const tlrs_survey *survey = &work->kernel->survey;
    const int64_t count = survey->receivers.count;
    for (int64_t position = 0; position < survey->bin_count; position++) {
        const int64_t index = work->loaded.assignment.slices[position];
        const double gain =
            tlrs_transform_gain(&survey->sampling, survey->bins[index]) / work->kernel->norm;
        tlrs_c32 *row = work->data + (index * survey->sources.count + node) * count;
        float *real = work->spectrum.values + 2 * position * count, *imaginary = real + count;
        for (int64_t s = 0; s < count; s++) {
            if (back) {
                row[s] = (tlrs_c32)(factor * (real[s] + I * imaginary[s]) / gain);
                continue;
            }
            const tlrs_c32 value = (tlrs_c32)(factor * row[s] * gain);
            real[s] = crealf(value), imaginary[s] = cimagf(value);
        }
    }
}

static void to_time(const workspace *work, int64_t node, tlrs_c32 factor, tlrs_block traces) {
    exchange(work, node, false, factor);
    tlrs_op_apply_adjoint(work->to_spectrum, work->spectrum, traces);
}

typedef struct {
    double offset;
    int64_t source;
} neighbour;

static int by_offset(const void *first, const void *second) {
    const neighbour *a = first, *b = second;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                  : (a->source > b->source) - (a->source < b->source);
}

static tlrs_status fit_direct_wave(tlrs_pool *scratch, const workspace *work,
                                   tlrs_direct_wave *wave, tlrs_error *err) {
    const tlrs_survey *survey = &work->kernel->survey;
    const int64_t nodes = tlrs_min(FITTED_NODES, survey->sources.count),
                  sources = survey->receivers.count, nt = survey->sampling.nt;
    int64_t count = 0;
    neighbour *near;
    tlrs_ray *rays;
    float *envelopes;
    TLRS_ALLOC(scratch, near, sources, err);
    TLRS_ALLOC(scratch, rays, nodes * FITTED_SOURCES, err);
    TLRS_ALLOC(scratch, envelopes, nodes * FITTED_SOURCES * nt, err);
    for (int64_t i = 0; i < nodes; i++) {
        const int64_t node = (2 * i + 1) * survey->sources.count / (2 * nodes);
        int64_t within = tlrs_min(LEAST_SOURCES, sources);
        for (int64_t s = 0; s < sources; s++)
            near[s] = (neighbour){ray_of(survey, node, s).offset, s};
        qsort(near, (size_t)sources, sizeof *near, by_offset);
        while (within < sources && near[within].offset < REACH * ray_of(survey, node, 0).node_depth)
            within++;
        to_time(work, node, 1, work->traces);
        to_time(work, node, I, work->quadrature);
        for (int64_t k = 0, taken = tlrs_min(FITTED_SOURCES, within); k < taken; k++, count++) {
            const int64_t s = near[k * within / taken].source;
            rays[count] = ray_of(survey, node, s);
            for (int64_t t = 0; t < nt; t++)
                envelopes[count * nt + t] = hypotf(work->traces.values[t * sources + s],
                                                   work->quadrature.values[t * sources + s]);
        }
    }
    *wave = tlrs_direct_wave_fit(rays, envelopes, count, nt, survey->sampling.dt, work->period);
    return TLRS_OK;
}

static tlrs_status check_record(const tlrs_kernel *kernel, tlrs_direct_wave wave, tlrs_error *err) {
    const tlrs_survey *survey = &kernel->survey;
    const double dt = survey->sampling.dt;
    double earliest = INFINITY;
    wave.share = 1;
    for (int64_t node = 0; node < survey->sources.count; node++)
        for (int64_t s = 0; s < survey->receivers.count; s++)
            earliest = fmin(earliest, tlrs_direct_wave_end(&wave, ray_of(survey, node, s)));
    if (earliest < (double)survey->sampling.nt) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: ends at %.3g s, but {upside-down} works on the sea surface's multiples, "
                     "which begin at %.3g s; import a longer record, or check the nodes' depths",
                     kernel->name, (double)survey->sampling.nt * dt, earliest * dt);
}

static tlrs_status remove_direct_wave(tlrs_pool *scratch, const tlrs_context *context,
                                      workspace *work, tlrs_error *err) {
    const tlrs_survey *survey = &work->kernel->survey;
    const double dt = survey->sampling.dt, end = (double)survey->sampling.nt;
    tlrs_direct_wave wave;
    TLRS_TRY(make_workspace(scratch, context, work, err));
    TLRS_TRY(fit_direct_wave(scratch, work, &wave, err));
    TLRS_TRY(check_record(work->kernel, wave, err));
    tlrs_ray vertical = ray_of(survey, 0, 0);
    vertical.offset = 0;
    tlrs_note(context,
              "the direct wave travels at %.0f m/s with a delay of %.3f s, and is cut off at %.3f "
              "s above the first node",
              wave.step / dt, wave.delay * dt, tlrs_direct_wave_end(&wave, vertical) * dt);
    if (vertical.source_depth > 0)
        tlrs_note(context,
                  "the result is the response at the sea surface, so an image of it will lie too "
                  "deep by about the sources' %.3g m; importing them at z = 0 avoids that",
                  vertical.source_depth);
    if (wave.overlap > MOST_OVERLAP)
        tlrs_warn(context,
                  "%s: no quiet time parts the direct wave from its multiples (%.0f %% of its "
                  "energy lies on the cut); "
                  "shorten the wavelet, check that z is the depth below the sea surface, or leave "
                  "out {upside-down}",
                  work->kernel->name, 100 * wave.overlap);
    else if (wave.may_cut_multiple)
        tlrs_warn(context,
                  "%s: the direct wave lasts until a sea bed at the nodes would send its first "
                  "multiple, which would be cut off too; unless the nodes hang in the water, "
                  "shorten the wavelet or leave out {upside-down}",
                  work->kernel->name);
    for (int64_t node = 0; node < survey->sources.count; node++) {
        for (int64_t s = 0; s < survey->receivers.count; s++)
            tlrs_window_set(&work->window, s, 0, end,
                            end - tlrs_direct_wave_end(&wave, ray_of(survey, node, s)) +
                                TAPER * work->period / 2);
        to_time(work, node, 1, work->traces);
        tlrs_op_apply(&work->window.op, work->traces, work->traces);
        tlrs_op_apply(work->to_spectrum, work->traces, work->spectrum);
        exchange(work, node, true, -1);
    }
    return TLRS_OK;
}

static tlrs_status expand_slice(tlrs_pool *scratch, const workspace *work, int64_t index,
                                tlrs_error *err) {
    const tlrs_survey *survey = &work->kernel->survey;
    tlrs_matrix matrix;
    TLRS_TRY(tlrs_kernel_load(scratch, work->kernel, index, &matrix, err));
    return tlrs_matrix_expand(
        &matrix, work->data + index * survey->sources.count * survey->receivers.count, err);
}

static tlrs_status check_depths(const tlrs_kernel *down, tlrs_error *err) {
    const tlrs_survey *survey = &down->survey;
    double highest = INFINITY, lowest = -INFINITY, node = INFINITY;
    for (int64_t s = 0; s < survey->sources.count; s++)
        highest = fmin(highest, survey->sources.xyz[3 * s + 2]),
        lowest = fmax(lowest, survey->sources.xyz[3 * s + 2]);
    for (int64_t r = 0; r < survey->receivers.count; r++)
        node = fmin(node, survey->receivers.xyz[3 * r + 2]);
    if (highest >= 0 && node > lowest) return TLRS_OK;
    return TLRS_FAIL(
        err, TLRS_EDATA,
        "%s: has sources from z = %g to %g m and a receiver at %g m, but {upside-down} needs nodes "
        "below the sources and a sea surface at z = 0; import the data with their depths",
        down->name, highest, lowest, node);
}

tlrs_status tlrs_upside_down(tlrs_pool *pool, const tlrs_context *context, const tlrs_kernel *down,
                             const tlrs_kernel **kernel, const tlrs_c32 **data, tlrs_error *err) {
    const double bytes = tlrs_upside_down_bytes(down),
                 spare = (double)tlrs_context_free_memory(context);
    tlrs_kernel *transposed;
    TLRS_TRY(check_depths(down, err));
    TLRS_ALLOC(pool, transposed, 1, err);
    TLRS_TRY(tlrs_kernel_transpose(pool, down, transposed, err));
    if (bytes > spare && (!context->estimate || context->memory_limit > 0))
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: {upside-down} holds its %.3g GB of slices but a rank has %.3g GB to "
                         "spare; give it "
                         "more memory, or use fewer ranks with more threads",
                         down->name, 1e-9 * bytes, 1e-9 * spare);
    workspace work = {.kernel = transposed, .period = tlrs_mdd_period(down, 0.5, NULL)};
    tlrs_pool scratch = {0};
    TLRS_RESERVE(pool, work.data, context->estimate ? 1 : (int64_t)(bytes / sizeof *work.data),
                 err);
    *kernel = transposed, *data = work.data;
    if (context->estimate) return TLRS_OK;
    for (int64_t i = 0; i < down->survey.bin_count; i++)
        TLRS_TRY(tlrs_pool_finish(&scratch, expand_slice(&scratch, &work, i, err)));
    return tlrs_pool_finish(&scratch, remove_direct_wave(&scratch, context, &work, err));
}
