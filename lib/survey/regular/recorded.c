#include "survey/regular/recorded.h"

#include "core/parallel.h"
#include "survey/regular/deghost.h"

#include <float.h>
#include <omp.h>

enum { BATCH_BYTES = 2 << 20 }; /* for each thread */
/* A record's abrupt end has all frequencies. Dividing by a wavelet or a ghost raises the weak ones,
 * and moveout would then carry them into the band. */
static const double FADE_SECONDS = 0.1, FADE_SHARE = 0.05;

tlrs_status tlrs_recorded_traces_make(tlrs_pool *pool, const tlrs_assembly *assembly,
                                      const tlrs_trace_target *axis, tlrs_recorded_traces *recorded,
                                      tlrs_error *err) {
    const tlrs_import_job *job = assembly->job;
    const int64_t samples = tlrs_trace_reader_set(assembly->reader)->sample_count;
    const int64_t bytes = tlrs_min((int64_t)BATCH_BYTES * tlrs_thread_count(),
                                   tlrs_context_free_memory(assembly->context) / 8);
    *recorded = (tlrs_recorded_traces){
        .assembly = assembly,
        .axis = *axis,
        .capacity = tlrs_max(
            bytes / (8 * (samples + axis->bins.count) + (int64_t)sizeof *recorded->headers), 2)};
    if (job->regular.deghost || (job->regular.infill && job->conditioning.wavelet))
        recorded->faded = (int64_t)fmin(FADE_SECONDS / axis->dt, FADE_SHARE * (double)samples);
    TLRS_ALLOC(pool, recorded->headers, recorded->capacity, err);
    TLRS_ALLOC(pool, recorded->spectra, recorded->capacity * axis->bins.count, err);
    TLRS_ALLOC(pool, recorded->samples, recorded->capacity * samples, err);
    TLRS_TRY(tlrs_conditioner_make(pool, assembly->context, &job->conditioning, samples, axis,
                                   &recorded->conditioner, err));
    const double *wavelet = tlrs_conditioner_wavelet(recorded->conditioner);
    if (!job->regular.deghost || !wavelet) return TLRS_OK;
    TLRS_ALLOC(pool, recorded->damping, axis->bins.count, err);
    tlrs_deghost_water_level(assembly, axis, wavelet, recorded->damping);
    return TLRS_OK;
}

/* Returns false if a value is too large. */
static bool condition(const tlrs_recorded_traces *recorded, int64_t i, int64_t sample_count) {
    const tlrs_assembly *assembly = recorded->assembly;
    const tlrs_trace_header *header = &recorded->headers[i];
    const int64_t bins = recorded->axis.bins.count;
    double *samples = recorded->samples + i * sample_count;
    float *spectrum = (float *)(recorded->spectra + i * bins);
    bool fits = true;
    for (int64_t n = 1; n <= recorded->faded; n++)
        samples[sample_count - n] *=
            pow(sin(M_PI / 2 * (double)n / (double)(recorded->faded + 1)), 2);
    const double *values =
        tlrs_conditioner_apply(recorded->conditioner, omp_get_thread_num(), header, samples);
    for (int64_t k = 0; k < 2 * bins; k++) {
        fits &= fabs(values[k]) <= FLT_MAX;
        spectrum[k] =
            fits ? (float)(values[k] * (recorded->damping ? recorded->damping[k / 2] : 1)) : 0;
    }
    if (assembly->job->regular.deghost)
        tlrs_deghost_trace(assembly, &recorded->axis, header, recorded->spectra + i * bins);
    return fits;
}

tlrs_status tlrs_recorded_traces_read(const tlrs_recorded_traces *recorded, const int64_t *traces,
                                      int64_t count, tlrs_error *err) {
    const tlrs_assembly *assembly = recorded->assembly;
    const int64_t sample_count = tlrs_trace_reader_set(assembly->reader)->sample_count;
    int64_t too_large = INT64_MAX;
    TLRS_TRY(tlrs_stop_check(assembly->context->ranks.stop, err));
    TLRS_TRY(tlrs_trace_reader_read(assembly->reader, traces, count, recorded->headers,
                                    recorded->samples, err));
#pragma omp parallel for schedule(dynamic, 16) reduction(min : too_large) if (count > 2)
    for (int64_t i = 0; i < count; i++)
        if (!condition(recorded, i, sample_count)) too_large = tlrs_min(too_large, traces[i]);
    return too_large < INT64_MAX
               ? tlrs_trace_reader_refuse(assembly->reader, too_large, TLRS_TOO_LARGE, err)
               : TLRS_OK;
}
