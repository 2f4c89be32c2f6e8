#include "survey/import/slant_stack.h"

#include "core/fast_length.h"
#include "io/text/grid.h"
#include "reorder/weights.h"
#include "survey/aperture.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>

static const double PER_KILOMETRE = 1e-3;

typedef struct {
    const tlrs_assembly *assembly;
    const tlrs_gather_axes *shots;
    tlrs_value_list slowness; /* s/km */
    double azimuth;           /* radians */
    double extent[2];         /* of all stations along it: the least and the most */
    double *weight;
    tlrs_trace_target target;
    tlrs_c64 *sums; /* [wave][bin][trace] */
    tlrs_gather_axes axes;
    tlrs_gather_writer *writer;
} slant_stack;

static double place_of(const slant_stack *stack, const tlrs_stations *stations, int64_t i) {
    return stations->xyz[3 * i] * cos(stack->azimuth) +
           stations->xyz[3 * i + 1] * sin(stack->azimuth);
}

static double delay_of(const slant_stack *stack, int64_t wave, const tlrs_stations *stations,
                       int64_t i) {
    const double slowness = PER_KILOMETRE * stack->slowness.items[wave];
    return fmax(0, slowness * (place_of(stack, stations, i) - stack->extent[slowness < 0]));
}

static void find_centre(const tlrs_stations *stations, double centre[3]) {
    centre[0] = centre[1] = centre[2] = 0;
    for (int64_t i = 0; i < 3 * stations->count; i++)
        centre[i % 3] += stations->xyz[i] / (double)stations->count;
}

static tlrs_status weigh_shots(tlrs_pool *pool, slant_stack *stack, int dimensions,
                               tlrs_error *err) {
    const tlrs_stations *shots = &stack->shots->gathers;
    const double width = stack->assembly->job->aperture_taper;
    tlrs_aperture aperture;
    float *taper;
    TLRS_ALLOC(pool, stack->weight, shots->count, err);
    TLRS_TRY(tlrs_stations_weights(shots, dimensions, stack->weight, err));
    if (width == 0) return TLRS_OK;
    TLRS_ALLOC(pool, taper, shots->count, err);
    TLRS_TRY(tlrs_aperture_make(pool, shots, dimensions, &aperture, err));
    tlrs_aperture_taper(&aperture, shots->count, width, taper);
    for (int64_t s = 0; s < shots->count; s++) stack->weight[s] *= taper[s];
    return TLRS_OK;
}

static tlrs_status lay_out(tlrs_pool *pool, slant_stack *stack, tlrs_error *err) {
    const tlrs_import_job *job = stack->assembly->job;
    const tlrs_stations *sides[] = {&stack->shots->gathers, &stack->shots->traces};
    int dimensions;
    if (sides[0]->count < 2)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: one shot makes no plane wave; give a line or an area of them",
                         tlrs_trace_reader_set(stack->assembly->reader)->name);
    TLRS_TRY(tlrs_stations_dimensions(sides[0], &dimensions, err));
    stack->azimuth = !isnan(job->azimuth) ? job->azimuth * M_PI / 180
                     : dimensions == 2    ? tlrs_line_direction(sides[0])
                                          : 0;
    stack->extent[0] = INFINITY, stack->extent[1] = -INFINITY;
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < sides[side]->count; i++) {
            stack->extent[0] = fmin(stack->extent[0], place_of(stack, sides[side], i));
            stack->extent[1] = fmax(stack->extent[1], place_of(stack, sides[side], i));
        }
    tlrs_note(stack->assembly->context,
              "%lld plane wave(s) from %d-D shots, along azimuth %.4g degrees",
              (long long)stack->slowness.count, dimensions, stack->azimuth * 180 / M_PI);
    return weigh_shots(pool, stack, dimensions, err);
}

/* No delay may be longer than the record, so twice its length keeps them from wrapping round. */
static tlrs_status make_workspace(tlrs_pool *pool, slant_stack *stack, tlrs_error *err) {
    const tlrs_gather_axes *shots = stack->shots;
    const double record = (double)shots->sample_count * shots->dt,
                 steepest = record / (stack->extent[1] - stack->extent[0]) / PER_KILOMETRE;
    for (int64_t wave = 0; wave < stack->slowness.count; wave++)
        if (fabs(stack->slowness.items[wave]) > steepest)
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "{slowness}: at %g s/km a wave takes longer than the record to cross "
                             "the stations; stay below %.3g",
                             stack->slowness.items[wave], steepest);
    const int64_t nfft = tlrs_fast_length(2 * shots->sample_count), bins = nfft / 2 + 1;
    stack->target =
        (tlrs_trace_target){shots->dt, shots->start_time, nfft, {0, bins}, 0, shots->sample_count};
    const double bytes = sizeof *stack->sums * (double)(bins * shots->traces.count) *
                         (double)stack->slowness.count,
                 room = (double)tlrs_context_free_memory(stack->assembly->context) / 2;
    if (bytes > room)
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: the plane waves take %.3g MB, and only %.3g MB can be spared; raise "
                         "{memory}, or make fewer in a run",
                         stack->assembly->job->output, 1e-6 * bytes, 1e-6 * room);
    const int64_t count = stack->slowness.count * bins * shots->traces.count;
    TLRS_ALLOC(pool, stack->sums, count, err);
    /* Touched, so that the assembly finds this memory taken. */
    for (int64_t i = 0; i < count; i++) stack->sums[i] = 0;
    return TLRS_OK;
}

static tlrs_status begin_output(tlrs_pool *pool, slant_stack *stack, tlrs_error *err) {
    static const tlrs_field field = {.name = "data", .description = "responses to plane waves"};
    const int64_t waves = stack->slowness.count;
    double *azimuths;
    stack->axes = *stack->shots;
    stack->axes.gathers.count = waves;
    TLRS_ALLOC(pool, stack->axes.gathers.xyz, 3 * waves, err);
    TLRS_ALLOC(pool, azimuths, waves, err);
    for (int64_t wave = 0; wave < waves; wave++) {
        find_centre(&stack->shots->gathers, stack->axes.gathers.xyz + 3 * wave);
        azimuths[wave] = stack->azimuth * 180 / M_PI;
    }
    TLRS_TRY(tlrs_gather_writer_create(pool, stack->assembly->context, stack->assembly->job->output,
                                       &stack->axes, &stack->writer, err));
    TLRS_TRY(tlrs_gather_writer_label(stack->writer, "slowness", "of the wave along its azimuth",
                                      "s/km", stack->slowness.items, err));
    TLRS_TRY(tlrs_gather_writer_label(stack->writer, "azimuth", "from +x towards +y", "degrees",
                                      azimuths, err));
    TLRS_TRY(tlrs_gather_writer_add(stack->writer, &field, err));
    return tlrs_gather_writer_add(stack->writer, &TLRS_DELAY_FIELD, err);
}

static tlrs_status add_shots(void *state, tlrs_span rows, const float *block, tlrs_error *err) {
    (void)err;
    const slant_stack *stack = state;
    const int64_t traces = stack->shots->traces.count, bins = stack->target.bins.count;
    const double period = (double)stack->target.nfft * stack->target.dt;
#pragma omp parallel for collapse(2)
    for (int64_t bin = 0; bin < bins; bin++)
        for (int64_t wave = 0; wave < stack->slowness.count; wave++) {
            tlrs_c64 *sum = stack->sums + (wave * bins + bin) * traces;
            const tlrs_c32 *shot = (const tlrs_c32 *)block + bin * rows.count * traces;
            for (int64_t s = rows.first; s < rows.first + rows.count; s++, shot += traces) {
                const double cycles =
                    (double)bin * delay_of(stack, wave, &stack->shots->gathers, s) / period;
                const tlrs_c64 factor = stack->weight[s] * cexp(-2 * M_PI * I * cycles);
                for (int64_t r = 0; r < traces; r++) sum[r] += factor * shot[r];
            }
        }
    return TLRS_OK;
}

static void destroy_plan(void *plan) {
    fftw_destroy_plan(plan);
}

static tlrs_status write_waves(tlrs_pool *scratch, const slant_stack *stack, tlrs_error *err) {
    const tlrs_span traces = {0, stack->axes.traces.count};
    const int64_t samples = stack->axes.sample_count, bins = stack->target.bins.count,
                  nfft = stack->target.nfft;
    tlrs_c64 *spectrum;
    double *period;
    float *gather, *delay;
    TLRS_ALLOC(scratch, spectrum, bins, err);
    TLRS_ALLOC(scratch, period, nfft, err);
    TLRS_ALLOC(scratch, gather, traces.count * samples, err);
    TLRS_ALLOC(scratch, delay, traces.count, err);
    fftw_plan plan = fftw_plan_dft_c2r_1d((int)nfft, spectrum, period, FFTW_ESTIMATE);
    TLRS_TRY(tlrs_pool_defer(scratch, destroy_plan, plan, err));
    for (int64_t wave = 0; wave < stack->slowness.count; wave++) {
        for (int64_t r = 0; r < traces.count; r++) {
            for (int64_t bin = 0; bin < bins; bin++)
                spectrum[bin] = stack->sums[(wave * bins + bin) * traces.count + r];
            fftw_execute(plan);
            for (int64_t t = 0; t < samples; t++)
                gather[r * samples + t] = (float)(period[t] / (double)nfft);
            delay[r] = (float)delay_of(stack, wave, &stack->axes.traces, r);
        }
        TLRS_TRY(tlrs_gather_writer_write(stack->writer, "data", wave, traces, gather, 1, err));
        TLRS_TRY(tlrs_gather_writer_write(stack->writer, TLRS_DELAY_FIELD.name, wave, traces, delay,
                                          1, err));
    }
    return TLRS_OK;
}

tlrs_status tlrs_import_slant_stack(tlrs_pool *pool, const tlrs_assembly *assembly,
                                    const tlrs_gather_axes *shots, tlrs_import_summary *summary,
                                    tlrs_error *err) {
    slant_stack stack = {.assembly = assembly, .shots = shots};
    TLRS_TRY(tlrs_value_list_parse(pool, tlrs_spell("{slowness}").text, assembly->job->slowness,
                                   &stack.slowness, err));
    TLRS_TRY(lay_out(pool, &stack, err));
    TLRS_TRY(make_workspace(pool, &stack, err));
    TLRS_TRY(begin_output(pool, &stack, err));
    /* The sums are in memory until the last shot, so there is no progress to save. */
    tlrs_context unsaved = *assembly->context;
    tlrs_assembly reading = *assembly;
    unsaved.checkpoint = NULL;
    reading.context = &unsaved;
    TLRS_TRY(tlrs_assembly_run(&reading, &stack.target, add_shots, &stack, summary, err));
    tlrs_pool scratch = {0};
    TLRS_TRY(tlrs_pool_finish(&scratch, write_waves(&scratch, &stack, err)));
    return tlrs_gather_writer_commit(stack.writer, err);
}
