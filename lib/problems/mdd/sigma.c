#include "problems/mdd/sigma.h"

static void apply(void *state, bool adjoint, const float *x, float *y) {
    const tlrs_product *product = state;
    product->apply(product, (tlrs_product_mode){adjoint, 0}, x, y);
}

/* The start depends on bin and receiver alone. */
static tlrs_status random_spectrum(tlrs_pool *pool, const tlrs_job *job, float **spectrum,
                                   tlrs_error *err) {
    const int64_t slice_size = 2 * job->needs.kernel->survey.receivers.count;
    float *host;
    TLRS_ALLOC(pool, host, job->slices.count * slice_size, err);
    for (int64_t i = 0; i < job->slices.count; i++)
        for (int64_t j = 0; j < slice_size; j++)
            host[i * slice_size + j] =
                (float)tlrs_random_uniform(0, (uint64_t)(tlrs_job_bin(job, i) * slice_size + j));
    *spectrum = tlrs_device_clone(pool, job->device, host,
                                  job->slices.count * slice_size * (int64_t)sizeof *host, err);
    return *spectrum ? TLRS_OK : TLRS_ENOMEM;
}

static tlrs_status estimate(tlrs_pool *scratch, const tlrs_job *job, double *sigma,
                            int64_t *applications, tlrs_error *err) {
    const tlrs_survey *survey = &job->needs.kernel->survey;
    tlrs_product product;
    float *start = NULL;
    tlrs_status status = tlrs_product_make(scratch, &job->packed, 1, &product, err);
    if (status == TLRS_OK) status = random_spectrum(scratch, job, &start, err);
    TLRS_TRY(tlrs_job_agree(job, status, err));
    const tlrs_operator op = {.device = job->device,
                              .ranks = &job->group,
                              .width = 1,
                              .apply = apply,
                              .state = &product,
                              .range_rows = tlrs_job_spectrum_rows(job, survey->sources.count),
                              .domain_rows = tlrs_job_spectrum_rows(job, survey->receivers.count)};
    return tlrs_job_agree(job, tlrs_operator_norm(&op, start, sigma, applications, err), err);
}

tlrs_status tlrs_mdd_sigma(const tlrs_job *job, double *sigma, int64_t *applications,
                           tlrs_error *err) {
    tlrs_pool scratch = {0};
    *applications = 0;
    return tlrs_pool_finish(&scratch, estimate(&scratch, job, sigma, applications, err));
}
