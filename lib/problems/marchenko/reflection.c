#include "problems/marchenko/reflection.h"

#include <complex.h>

#define TOO_STRONG                                                                                 \
    "R is too strong: lower {scale} or try {scale} auto, and check that R holds no wavelet, "      \
    "direct wave or surface multiples"

tlrs_status tlrs_reflection_match(tlrs_pool *pool, const tlrs_kernel *kernel,
                                  const int64_t **source_trace, tlrs_error *err) {
    int64_t *trace;
    const tlrs_status status =
        tlrs_stations_match(pool, &kernel->survey.sources, "the sources", &kernel->survey.receivers,
                            "the receivers", "stations", &trace, err);
    if (status == TLRS_EDATA)
        return TLRS_FAIL(err, status,
                         "%s: its %lld sources and %lld receivers are not the same stations, as "
                         "SRME and Marchenko need; regularise the data with seis-import "
                         "{stations}, so that they coincide",
                         kernel->name, (long long)kernel->survey.sources.count,
                         (long long)kernel->survey.receivers.count);
    *source_trace = trace;
    return status;
}

/* The filter's size goes into the unit, so that the products stay near 1. */
tlrs_status tlrs_reflection_filter(tlrs_pool *pool, const char *file, const tlrs_c64 *filter,
                                   tlrs_loaded_kernel *loaded, tlrs_error *err) {
    const tlrs_kernel *kernel = loaded->kernel;
    double size = 0;
    tlrs_c32 *factors;
    for (int64_t i = 0; i < kernel->survey.bin_count; i++)
        size = fmax(size, cabs(filter[i]) * tlrs_ratio(kernel->slices[i].norm, kernel->norm));
    if (size == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: /source_filter leaves nothing of %s; run seis-srme on this kernel",
                         file, kernel->name);
    TLRS_ALLOC(pool, factors, loaded->packed.slice_count, err);
    for (int64_t i = 0; i < loaded->packed.slice_count; i++)
        factors[i] = (tlrs_c32)(filter[loaded->slices[i]] / size);
    loaded->filter = factors;
    loaded->unit *= size;
    return TLRS_OK;
}

void tlrs_reflection_review(const tlrs_context *context, const tlrs_kernel *kernel,
                            const tlrs_wavelet *wavelet) {
    const tlrs_survey *survey = &kernel->survey;
    const double top = tlrs_bin_frequency(&survey->sampling, survey->bins[survey->bin_count - 1]);
    if (tlrs_wavelet_top_frequency(wavelet) > 1.2 * top)
        tlrs_warn(context,
                  "%s: ends at %.4g Hz but the wavelet reaches %.4g Hz, so the result will ring; "
                  "use a lower wavelet or a wider band",
                  kernel->name, top, tlrs_wavelet_top_frequency(wavelet));
    if (2 * survey->sampling.nt - 1 > survey->sampling.nfft)
        tlrs_warn(context,
                  "%s: nfft is below 2 nt - 1, so late events wrap round into the window; make the "
                  "slices with a longer nfft",
                  kernel->name);
}

tlrs_status tlrs_reflection_explain(tlrs_status status, const tlrs_kernel *kernel, double scale,
                                    tlrs_error *err) {
    if (status != TLRS_ENUMERIC) return status;
    return TLRS_FAIL(err, status, "%s: the iteration diverges with scale %g (%s); " TOO_STRONG,
                     kernel->name, scale, err->text);
}

void tlrs_reflection_warn(const tlrs_context *context, const char *noun, double unconverged,
                          double residual, double indefinite) {
    if (unconverged > 0)
        tlrs_warn(context,
                  "%.0f %s(s) reached {iterations} with a residual of up to %.2g; raise it, or "
                  "check {scale}",
                  unconverged, noun, residual);
    if (indefinite > 0)
        tlrs_warn(context,
                  "at %.0f %s(s) a round trip through R gains energy, so the result is not "
                  "physical; " TOO_STRONG,
                  indefinite, noun);
}
