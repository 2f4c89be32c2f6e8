#include "run/gather_input.h"

#include <string.h>

tlrs_status tlrs_gather_input_open(tlrs_pool *pool, tlrs_names paths, const tlrs_kernel *kernel,
                                   tlrs_side side, tlrs_gather_input *input, tlrs_error *err) {
    const tlrs_survey *survey = &kernel->survey;
    const char *path = paths.items[0];
    TLRS_TRY(tlrs_gather_reader_open(pool, paths, &input->reader, err));
    const tlrs_gather_axes *axes = input->axes = tlrs_gather_reader_axes(input->reader);
    if (axes->sample_count > 1 && !tlrs_same_interval(axes->dt, survey->sampling.dt))
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has dt = %.8g s but %s has %.8g s; resample one of them", path,
                         axes->dt, kernel->name, survey->sampling.dt);
    if (axes->sample_count > survey->sampling.nfft)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: has traces of %lld samples but %s has nfft = %lld; shorten them, or "
                         "make the slices with a larger nfft",
                         path, (long long)axes->sample_count, kernel->name,
                         (long long)survey->sampling.nfft);
    const bool sources = side == TLRS_SOURCES;
    TLRS_TRY(tlrs_stations_match(pool, sources ? &survey->sources : &survey->receivers,
                                 kernel->name, &axes->traces, path,
                                 sources ? "sources" : "receivers", &input->trace, err));
    TLRS_ALLOC(pool, input->gather, axes->traces.count * axes->sample_count, err);
    return TLRS_OK;
}

void tlrs_gather_input_add_needs(const tlrs_gather_input *input, tlrs_job_needs *needs) {
    needs->input.time_samples += input->axes->sample_count * input->axes->traces.count;
}

static tlrs_span traces_of(const tlrs_gather_loader *loader) {
    return tlrs_job_traces(loader->job, loader->input->axes->traces.count);
}

static int64_t column_size(const tlrs_gather_loader *loader) {
    return traces_of(loader).count * loader->input->axes->sample_count;
}

tlrs_status tlrs_gather_loader_make(tlrs_pool *pool, const tlrs_gather_input *input,
                                    const tlrs_job *job, const int64_t *gathers,
                                    tlrs_gather_loader *loader, tlrs_error *err) {
    *loader = (tlrs_gather_loader){.input = input, .job = job, .gathers = gathers};
    TLRS_ALLOC(pool, loader->scales, job->width, err);
    return tlrs_job_inbox(pool, job, column_size(loader), column_size(loader), &loader->inbox, err);
}

static tlrs_status read_column(const tlrs_order *order, int64_t column, float *values,
                               tlrs_error *err) {
    const tlrs_gather_loader *loader = order->state;
    const tlrs_gather_input *input = loader->input;
    const tlrs_span traces = traces_of(loader);
    const int64_t samples = input->axes->sample_count;
    TLRS_TRY(tlrs_gather_reader_read(input->reader,
                                     tlrs_gather_loader_number(loader, order->batch.first + column),
                                     input->gather, &loader->scales[column], err));
#pragma omp parallel for if (order->piece_size > 1 << 18)
    for (int64_t i = 0; i < traces.count; i++)
        memcpy(values + i * samples, input->gather + input->trace[traces.first + i] * samples,
               (size_t)samples * sizeof *values);
    return TLRS_OK;
}

static tlrs_order order_of(tlrs_gather_loader *loader, tlrs_span batch) {
    return (tlrs_order){read_column, loader, batch, batch.count, column_size(loader), 0};
}

tlrs_status tlrs_gather_loader_load(tlrs_gather_loader *loader, float *block, double *scales,
                                    tlrs_error *err) {
    const tlrs_job *job = loader->job;
    const tlrs_order now = order_of(loader, tlrs_job_batch(job)),
                     next = order_of(loader, tlrs_job_next_batch(job));
    const tlrs_time_shape shape = {loader->input->axes->sample_count, traces_of(loader).count,
                                   job->width};
    TLRS_TRY(tlrs_inbox_take_columns(loader->inbox, &now, shape, block, err));
    for (int64_t c = 0; c < job->width; c++) scales[c] = c < now.pieces ? loader->scales[c] : 0;
    tlrs_inbox_expect(loader->inbox, &next);
    return TLRS_OK;
}
