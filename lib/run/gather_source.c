#include "run/gather_source.h"

#include "io/arrays/memory_file.h"
#include "io/checks.h"

#include <string.h>

enum { GATHERS_AT_ONCE = 16 }; /* With fewer, turning them into columns is slow. */

static const tlrs_array *array_in_order(const tlrs_gather_source *source) {
    const tlrs_memory_file *file = tlrs_memory_file_find(source->name);
    const tlrs_array *array = file ? tlrs_memory_file_array(file, "data") : NULL;
    for (int64_t i = 0; i < source->axes->traces.count; i++)
        if (source->trace[i] != i) return NULL;
    return array && array->values && array->element == TLRS_FLOAT32 ? array : NULL;
}

tlrs_status tlrs_gather_source_open(tlrs_pool *pool, tlrs_gathers given, const tlrs_kernel *kernel,
                                    tlrs_side side, tlrs_gather_source *source, tlrs_error *err) {
    const tlrs_survey *survey = &kernel->survey;
    const char *path = given.values ? "the gathers" : given.files.items[0];
    *source = (tlrs_gather_source){
        .name = path, .axes = given.axes, .values = given.values, .side = side};
    if (!given.values) {
        TLRS_TRY(tlrs_gather_reader_open(pool, given.files, &source->reader, err));
        source->axes = tlrs_gather_reader_axes(source->reader);
    }
    const tlrs_gather_axes *axes = source->axes;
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
                                 sources ? "sources" : "receivers", &source->trace, err));
    source->array = array_in_order(source);
    return TLRS_OK;
}

/* As tlrs_gather_reader_read. */
static tlrs_status read_gather(const tlrs_gather_source *source, int64_t gather, float *samples,
                               double *scale, tlrs_error *err) {
    if (source->reader) return tlrs_gather_reader_read(source->reader, gather, samples, scale, err);
    const int64_t size = source->axes->traces.count * source->axes->sample_count;
    const float *given = source->values + gather * size;
    if (tlrs_find_non_finite(given, size) >= 0)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: hold NaN or Inf in gather %lld; replace them",
                         source->name, (long long)gather);
    float largest = 0;
    for (int64_t i = 0; i < size; i++) largest = fmaxf(largest, fabsf(given[i]));
    *scale = largest > 0 ? ldexp(2, ilogbf(largest)) : 1;
    for (int64_t i = 0; i < size; i++) samples[i] = (float)(given[i] / *scale);
    return TLRS_OK;
}

static tlrs_status read_gathers(void *state, tlrs_span batch, tlrs_span pieces, tlrs_error *err) {
    const tlrs_gather_loader *loader = state;
    const int64_t samples = loader->space.samples.count, size = loader->traces.count * samples,
                  *trace = loader->source->trace + loader->traces.first;
    for (int64_t c = pieces.first; c < pieces.first + pieces.count; c++) {
        const int64_t gather = loader->numbers ? loader->numbers[batch.first + c] : batch.first + c;
        float *place = loader->waiting + c * size,
              *values = tlrs_prefetch_buffer(&loader->prefetch, place);
        TLRS_TRY(
            read_gather(loader->source, gather, loader->whole, &loader->waiting_scales[c], err));
#pragma omp parallel for if (size > 1 << 18)
        for (int64_t i = 0; i < loader->traces.count; i++)
            memcpy(values + i * samples, loader->whole + trace[i] * samples,
                   (size_t)samples * sizeof *values);
        tlrs_prefetch_upload(&loader->prefetch, place, size);
    }
    return TLRS_OK;
}

tlrs_status tlrs_gather_loader_make(tlrs_pool *pool, tlrs_job *job,
                                    const tlrs_gather_source *source, int64_t width,
                                    const int64_t *numbers, tlrs_gather_loader *loader,
                                    tlrs_error *err) {
    const tlrs_span samples = {0, source->axes->sample_count};
    if (source->reader) tlrs_gather_reader_fit_memory(source->reader, job->context);
    *loader =
        (tlrs_gather_loader){.space = tlrs_time_space(&job->loaded, source->side, width, samples),
                             .source = source,
                             .numbers = numbers,
                             .traces = tlrs_own_traces(&job->loaded, source->side),
                             .prefetch = {.read = read_gathers, .state = loader, .grain = 1}};
    const int64_t size = loader->traces.count * samples.count,
                  least = tlrs_min(width, GATHERS_AT_ONCE);
    loader->capacity = tlrs_job_grant_prefetch(job, (width - least) * size) ? width : least;
    TLRS_TRY(tlrs_block_make(pool, &loader->space, samples, &loader->block, err));
    TLRS_DEVICE_ALLOC(pool, job->device, loader->waiting, loader->capacity * size, err);
    TLRS_ALLOC(pool, loader->scales, width, err);
    TLRS_ALLOC(pool, loader->waiting_scales, loader->capacity, err);
    TLRS_RESERVE(pool, loader->whole, source->axes->traces.count * samples.count, err);
    return tlrs_prefetch_make(pool, job, size, &loader->prefetch, err);
}

/* Takes a batch from an array on the device, and scales it there. It fails for a gather that is
 * zero, not finite or of an extreme size, which the reader then judges. */
static bool load_on_device(tlrs_gather_loader *loader, tlrs_span batch) {
    static const double zeros[TLRS_WIDEST_BLOCK];
    const tlrs_space *space = &loader->space;
    const float *values = loader->source->array->values;
    const int64_t size = tlrs_space_rows(space);
    double gains[TLRS_WIDEST_BLOCK] = {0}, energy[TLRS_WIDEST_BLOCK];
    for (int64_t first = 0; first < batch.count; first += loader->capacity) {
        const int64_t count = tlrs_min(loader->capacity, batch.count - first);
        for (int64_t c = 0, item = batch.first + first; c < count; c++, item++)
            tlrs_device_copy(space->device, loader->waiting + c * size,
                             values + (loader->numbers ? loader->numbers[item] : item) * size,
                             size * (int64_t)sizeof *values);
        space->device->ops->swap_axes(
            space->device, (int64_t[]){count, space->traces, space->samples.count}, loader->waiting,
            space->samples.count, loader->block.values + first, space->width);
    }
    tlrs_block_dot(space, loader->block, loader->block, energy);
    for (int64_t c = 0; c < batch.count; c++) {
        if (!(energy[c] > 1e-20 && energy[c] < 1e30)) return false;
        loader->scales[c] = ldexp(2, ilogb(sqrt(energy[c])));
        gains[c] = 1 / loader->scales[c];
    }
    tlrs_block_combine(space, gains, loader->block, zeros, loader->block, NULL);
    return true;
}

tlrs_status tlrs_gather_loader_load(tlrs_gather_loader *loader, tlrs_span batch, tlrs_span next,
                                    tlrs_error *err) {
    const tlrs_space *space = &loader->space;
    tlrs_device *device = space->device;
    memset(loader->scales, 0, (size_t)space->width * sizeof *loader->scales);
    if (batch.count < space->width) TLRS_SUM(space, loader->block, {.gain = 0});
    const tlrs_array *array = loader->source->array;
    const bool in_reach =
        array && space->ranks->size == 1 && (array->on_device != 0) == tlrs_has_own_memory(device);
    if (in_reach && load_on_device(loader, batch)) return TLRS_OK;
    for (int64_t first = 0; first < batch.count; first += loader->capacity) {
        const tlrs_span some = {batch.first + first,
                                tlrs_min(loader->capacity, batch.count - first)};
        TLRS_TRY(tlrs_prefetch_take(&loader->prefetch, some, some.count, err));
        memcpy(loader->scales + first, loader->waiting_scales,
               (size_t)some.count * sizeof *loader->scales);
        device->ops->swap_axes(device, (int64_t[]){some.count, space->traces, space->samples.count},
                               loader->waiting, space->samples.count, loader->block.values + first,
                               space->width);
    }
    device->ops->wait(device);
    if (!in_reach)
        tlrs_prefetch_expect(&loader->prefetch, next, tlrs_min(loader->capacity, next.count));
    return TLRS_OK;
}
