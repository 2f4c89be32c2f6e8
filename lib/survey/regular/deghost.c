#include "survey/regular/deghost.h"

#include "core/parallel.h"
#include "core/scratch.h"
#include "survey/separation/gridding.h"

#include <complex.h>
#include <fftw3.h>
#include <string.h>

/* The first step divides by g + LOW_DAMPING^4 / g^3, which gains at most 3.8 a side. That must fall
 * steeply, because dividing by a wavelet raises the same low frequencies. In the second step, the
 * other notches gain at most 3.4 a side, and grazing waves 4.1. */
static const double LOW_DAMPING = 0.15, NOTCH_DAMPING = 0.15, GRAZING_DAMPING = 0.03;

static double wavenumber_of(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                            int64_t bin) {
    return 2 * M_PI * (double)bin /
           ((double)axis->nfft * axis->dt * assembly->job->regular.water_velocity);
}

/* The vertical wave's g, held at its first peak so that the first step has no notch of its own. */
static double envelope_of(double phase) {
    return phase < M_PI_2 ? 2 * sin(phase) : 2;
}

void tlrs_deghost_trace(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                        const tlrs_trace_header *header, tlrs_c32 *spectrum) {
    const tlrs_regular_options *options = &assembly->job->regular;
    const double own[] = {options->source_depth > 0 ? 0 : header->source[2],
                          options->receiver_depth > 0 ? 0 : header->receiver[2]};
    const double least = pow(LOW_DAMPING, 4);
    for (int side = 0; side < 2; side++) {
        const double depth = own[side] > 0 ? own[side] : assembly->regular->ghost_depth[side];
        const double step = wavenumber_of(assembly, axis, 1) * depth;
        const tlrs_c64 turn = cexp(I * step);
        tlrs_c64 phasor = 1;
        for (int64_t bin = 0; bin < axis->bins.count; bin++, phasor *= turn) {
            const double g = (double)bin * step < M_PI_2 ? 2 * cimag(phasor) : 2;
            spectrum[bin] *= (float)((side ? -g : g) * g * g / (g * g * g * g + least));
        }
    }
}

static double ghosts_at(const tlrs_assembly *assembly, const tlrs_trace_target *axis, int64_t bin) {
    const double k = wavenumber_of(assembly, axis, bin), *depth = assembly->regular->ghost_depth;
    return envelope_of(k * depth[0]) * envelope_of(k * depth[1]);
}

void tlrs_deghost_water_level(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                              const double *wavelet_size, double *factors) {
    const double level = assembly->job->conditioning.water_level;
    double peak = 0;
    for (int64_t bin = 0; bin <= axis->nfft / 2; bin++)
        peak = fmax(peak, wavelet_size[bin] * ghosts_at(assembly, axis, bin));
    for (int64_t bin = 0; bin < axis->bins.count; bin++) {
        const double size = fmax(wavelet_size[bin], level) * ghosts_at(assembly, axis, bin);
        factors[bin] = size < level * peak ? pow(size / (level * peak), 2) : 1;
    }
}

typedef struct {
    tlrs_c64 *values, *plane, *gains;
} workspace;

typedef struct {
    const tlrs_assembly *assembly;
    const tlrs_trace_target *axis;
    tlrs_pair_block block;
    double ghost_depth, station_depth;
    int64_t padded[2], size;
    double *lateral; /* [size]: the horizontal wavenumber */
    tlrs_gridding *gridding;
    fftw_plan forward, backward;
    workspace *workspaces; /* [thread] */
} angle_pass;

/* At a receiver the obliquity factor cancels the ghost's notch at grazing angles. At a source it is
 * divided out at a complex wavenumber, so that what the spread's edges add comes after an event. */
static tlrs_c64 gain_at(const angle_pass *pass, double k, double lateral) {
    const double sine = lateral / k, cosine = sine < 1 ? sqrt(1 - sine * sine) : 0;
    const double phase = k * pass->ghost_depth, envelope = envelope_of(phase);
    const double g = cosine > 0 ? 2 * sin(phase * cosine) / cosine : 2 * phase;
    const tlrs_c64 lossy = 1 - I * GRAZING_DAMPING;
    tlrs_c64 gain = (1 + NOTCH_DAMPING * NOTCH_DAMPING) * envelope * g /
                    (g * g + pow(NOTCH_DAMPING * envelope, 2));
    if (pass->block.by_receiver) gain *= I * lossy / csqrt(sine * sine - lossy * lossy);
    return pass->station_depth == 0 ? gain : gain * cexp(I * k * cosine * pass->station_depth);
}

static tlrs_status filter_bin(void *state, int64_t bin, int thread, tlrs_error *err) {
    (void)err;
    const angle_pass *pass = state;
    const workspace *own = pass->workspaces + thread;
    const int64_t stations = pass->assembly->regular->stations.count, bins = pass->axis->bins.count;
    const double k = wavenumber_of(pass->assembly, pass->axis, bin);
    if (bin == 0) return TLRS_OK;
    for (int64_t i = 0; i < pass->size; i++)
        own->gains[i] = gain_at(pass, k, pass->lateral[i]) / (double)pass->size;
    for (int64_t gather = 0; gather < pass->block.count; gather++) {
        tlrs_c32 *values = pass->block.values + gather * stations * bins + bin;
        for (int64_t i = 0; i < stations; i++) own->values[i] = values[i * bins];
        memset(own->plane, 0, (size_t)pass->size * sizeof *own->plane);
        tlrs_gridding_to_plane(pass->gridding, own->values, own->plane);
        fftw_execute_dft(pass->forward, own->plane, own->plane);
        for (int64_t i = 0; i < pass->size; i++) own->plane[i] *= own->gains[i];
        fftw_execute_dft(pass->backward, own->plane, own->plane);
        tlrs_gridding_to_stations(pass->gridding, own->plane, own->values);
        for (int64_t i = 0; i < stations; i++) values[i * bins] = (tlrs_c32)own->values[i];
    }
    return TLRS_OK;
}

static void destroy_plan(void *plan) {
    fftw_destroy_plan(plan);
}

static tlrs_status prepare(tlrs_pool *pool, angle_pass *pass, tlrs_error *err) {
    const tlrs_regular *plan = pass->assembly->regular;
    const tlrs_spread *spread = &plan->spread;
    tlrs_spread_pad(spread, pass->padded);
    pass->size = pass->padded[0] * pass->padded[1];
    for (int64_t i = 0; i < plan->stations.count; i++)
        pass->station_depth += plan->stations.xyz[3 * i + 2] / (double)plan->stations.count;
    TLRS_ALLOC(pool, pass->lateral, pass->size, err);
    for (int64_t i = 0; i < pass->size; i++) {
        double cycles[2];
        tlrs_spread_cycles(spread, pass->padded, i, cycles);
        pass->lateral[i] = 2 * M_PI * hypot(cycles[0], cycles[1]);
    }
    TLRS_TRY(tlrs_gridding_make(pool, spread, pass->padded[1], &pass->gridding, err));
    TLRS_ALLOC(pool, pass->workspaces, tlrs_thread_count(), err);
    for (workspace *own = pass->workspaces; own < pass->workspaces + tlrs_thread_count(); own++) {
        TLRS_ALLOC(pool, own->values, plan->stations.count, err);
        TLRS_ALLOC(pool, own->plane, pass->size, err);
        TLRS_ALLOC(pool, own->gains, pass->size, err);
    }
    const int shape[] = {(int)pass->padded[0], (int)pass->padded[1]};
    tlrs_c64 *plane = pass->workspaces->plane;
    pass->forward = fftw_plan_dft(2, shape, plane, plane, FFTW_FORWARD, FFTW_ESTIMATE);
    TLRS_TRY(tlrs_pool_defer(pool, destroy_plan, pass->forward, err));
    pass->backward = fftw_plan_dft(2, shape, plane, plane, FFTW_BACKWARD, FFTW_ESTIMATE);
    return tlrs_pool_defer(pool, destroy_plan, pass->backward, err);
}

tlrs_status tlrs_deghost_gathers(const tlrs_assembly *assembly, const tlrs_trace_target *axis,
                                 tlrs_gather_key key, const tlrs_pair_table *from,
                                 const tlrs_pair_table *to, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t count = assembly->regular->stations.count;
    angle_pass pass = {.assembly = assembly,
                       .axis = axis,
                       .block.by_receiver = key == TLRS_BY_RECEIVER,
                       .ghost_depth = assembly->regular->ghost_depth[key == TLRS_BY_SOURCE]};
    tlrs_progress progress = {key == TLRS_BY_SOURCE ? "shots deghosted" : "receivers deghosted", 0,
                              (double)count, -1};
    int64_t *numbers;
    TLRS_TRY(prepare(scratch, &pass, err));
    TLRS_TRY(tlrs_pair_block_make(scratch, assembly, from->bins, 0, &pass.block, err));
    TLRS_ALLOC(scratch, numbers, pass.block.count, err);
    pass.block.stations = numbers;
    tlrs_report(assembly->context, progress);
    for (int64_t first = 0; first < count; first += pass.block.count) {
        pass.block.count = tlrs_min(pass.block.count, count - first);
        for (int64_t i = 0; i < pass.block.count; i++) numbers[i] = first + i;
        TLRS_TRY(tlrs_pair_table_read(from, &pass.block, err));
        TLRS_TRY(tlrs_parallel_for(from->bins, filter_bin, &pass, err));
        TLRS_TRY(tlrs_pair_table_write(to, &pass.block, err));
        progress.done += (double)pass.block.count;
        tlrs_report(assembly->context, progress);
    }
    return TLRS_OK;
}
