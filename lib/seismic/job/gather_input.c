#include "seismic/job/gather_input.h"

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

tlrs_status tlrs_gather_input_load(const tlrs_gather_input *input, const tlrs_job *job,
                                   const tlrs_shuttle *shuttle, const int64_t *gathers,
                                   float *block, double *scales, tlrs_error *err) {
    const tlrs_span batch = tlrs_job_batch(job),
                    traces = tlrs_job_traces(job, input->axes->traces.count);
    const tlrs_time_shape shape = {input->axes->sample_count, traces.count, job->width};
    if (batch.count < job->width)
        job->device->ops->zero(job->device, block,
                               shape.samples * shape.traces * shape.width * (int64_t)sizeof *block);
    for (int64_t column = batch.count; column < job->width; column++) scales[column] = 0;
    for (int64_t first = 0; first < batch.count; first += TLRS_SHUTTLE_COLUMNS) {
        const tlrs_span columns = tlrs_shuttle_load(first, batch.count);
        float *out = shuttle->host;
        for (int64_t column = first; column < first + columns.count; column++) {
            const int64_t index = batch.first + column;
            TLRS_TRY(tlrs_gather_reader_read(input->reader, gathers ? gathers[index] : index,
                                             input->gather, &scales[column], err));
            for (int64_t i = 0; i < traces.count; i++, out += shape.samples)
                memcpy(out, input->gather + input->trace[traces.first + i] * shape.samples,
                       (size_t)shape.samples * sizeof *out);
        }
        tlrs_shuttle_to_block(shuttle, shape, columns, block);
    }
    tlrs_gather_reader_prefetch(input->reader, gathers, tlrs_job_next_batch(job));
    return TLRS_OK;
}
