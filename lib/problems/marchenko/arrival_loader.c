#include "problems/marchenko/arrival_loader.h"

#include "survey/plane_waves.h"

enum { ARRIVALS_AT_ONCE = 16 }; /* With fewer, turning them into columns is slow. */

static tlrs_span samples_of(const tlrs_arrival_loader *self, const tlrs_arrival *arrivals,
                            int64_t count) {
    const int64_t nt = self->job->loaded.kernel->survey.sampling.nt;
    int64_t first = INT32_MAX, end = -INT32_MAX;
    for (const tlrs_arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
        if (arrival->samples.count == 0) continue;
        first = tlrs_min(first, arrival->samples.first);
        end = tlrs_max(end, arrival->samples.first + arrival->samples.count);
    }
    return tlrs_clip_span((tlrs_span){first, end - first}, 1 - nt, nt);
}

static tlrs_status sample(const tlrs_arrival_loader *self, const tlrs_arrival *arrival,
                          tlrs_span samples, int64_t slot, tlrs_error *err) {
    const int64_t size = self->traces.count * samples.count;
    float *place = self->waiting + slot * size;
    TLRS_TRY(tlrs_arrivals_samples(self->source, arrival, self->traces, samples,
                                   tlrs_prefetch_buffer(&self->prefetch, place), err));
    tlrs_prefetch_upload(&self->prefetch, place, size);
    return TLRS_OK;
}

/* A batch's pieces are its traveltimes and then the samples that can wait. A tilted batch is filled
 * twice, so the next one's cannot. */
static int64_t pieces_of(const tlrs_arrival_loader *self, tlrs_span batch) {
    const tlrs_plane_waves *planes = tlrs_arrivals_planes(self->source);
    return batch.count + (planes && planes->tilted ? 0 : tlrs_min(batch.count, self->capacity));
}

static tlrs_status read_pieces(void *state, tlrs_span batch, tlrs_span pieces, tlrs_error *err) {
    tlrs_arrival_loader *self = state;
    const int64_t end = pieces.first + pieces.count,
                  unprepared = tlrs_min(end, batch.count) - pieces.first;
    if (unprepared > 0)
        TLRS_TRY(tlrs_arrivals_prepare(self->source,
                                       (tlrs_span){batch.first + pieces.first, unprepared},
                                       self->next + pieces.first, err));
    if (end <= batch.count) return TLRS_OK;
    const tlrs_span samples = samples_of(self, self->next, batch.count);
    for (; samples.count <= self->space.most_samples && self->sampled < end - batch.count;
         self->sampled++)
        TLRS_TRY(sample(self, &self->next[self->sampled], samples, self->sampled, err));
    return TLRS_OK;
}

static tlrs_status make_blocks(tlrs_arrival_loader *self, int64_t samples, tlrs_error *err) {
    const int64_t size = self->traces.count * samples;
    tlrs_pool_release(&self->sized);
    self->space.most_samples = samples;
    TLRS_TRY(
        tlrs_block_make(&self->sized, &self->space, (tlrs_span){0, samples}, &self->block, err));
    TLRS_DEVICE_ALLOC(&self->sized, self->job->device, self->waiting, self->capacity * size, err);
    return tlrs_prefetch_make(&self->sized, self->job, self->capacity ? size : 0, &self->prefetch,
                              err);
}

tlrs_status tlrs_arrival_loader_make(tlrs_pool *pool, tlrs_job *job, tlrs_arrivals *source,
                                     int64_t width, int64_t samples, tlrs_arrival_loader *loader,
                                     tlrs_error *err) {
    const tlrs_pulse *pulse = tlrs_arrivals_pulse(source);
    const int64_t least = tlrs_min(width, ARRIVALS_AT_ONCE);
    *loader = (tlrs_arrival_loader){
        .space = tlrs_time_space(&job->loaded, TLRS_RECEIVERS, width, (tlrs_span){0, samples}),
        .job = job,
        .source = source,
        .traces = tlrs_own_traces(&job->loaded, TLRS_RECEIVERS),
        .prefetch = {read_pieces, loader, tlrs_arrivals_grain(source),
                     .computes = tlrs_arrivals_are_made(source)}};
    TLRS_TRY(tlrs_arrivals_alloc(pool, source, width, &loader->arrivals, err));
    TLRS_TRY(tlrs_arrivals_count(pool, source, width, err));
    loader->next = loader->arrivals;
    if (job->overlaps) TLRS_TRY(tlrs_arrivals_alloc(pool, source, width, &loader->next, err));
    if (pulse && job->device->ops->place_pulses) {
        loader->pulse = *pulse;
        loader->pulse.values = tlrs_device_clone(
            pool, job->device, pulse->values, pulse->count * (int64_t)sizeof *pulse->values, err);
        if (!loader->pulse.values) return TLRS_ENOMEM;
        TLRS_TRY(tlrs_mirror_make(pool, job->device, 2 * loader->traces.count * width,
                                  &loader->tables, err));
    } else {
        loader->capacity =
            tlrs_job_grant_prefetch(job, (width - least) * loader->traces.count * samples) ? width
                                                                                           : least;
    }
    TLRS_TRY(tlrs_pool_adopt(pool, &loader->sized, err));
    return make_blocks(loader, samples, err);
}

tlrs_status tlrs_arrival_loader_take(tlrs_arrival_loader *loader, tlrs_error *err) {
    const tlrs_span batch = tlrs_job_batch(loader->job);
    TLRS_TRY(tlrs_prefetch_take(&loader->prefetch, batch, pieces_of(loader, batch), err));
    tlrs_arrival *spent = loader->arrivals;
    loader->arrivals = loader->next;
    loader->next = spent;
    loader->count = batch.count;
    return TLRS_OK;
}

static void place_pulses(const tlrs_arrival_loader *self) {
    tlrs_device *device = self->job->device;
    const int64_t width = self->space.width, signals = self->traces.count * width;
    const double dt = self->job->loaded.kernel->survey.sampling.dt;
    float *delay = self->tables.host, *amplitude = delay + signals;
#pragma omp parallel for if (signals > 1 << 14)
    for (int64_t i = 0; i < self->traces.count; i++)
        for (int64_t c = 0; c < width; c++) {
            const int64_t station = self->traces.first + i;
            delay[i * width + c] =
                c < self->count ? (float)(self->arrivals[c].traveltime[station] / dt) : 0;
            amplitude[i * width + c] = c < self->count ? self->arrivals[c].amplitude[station] : 0;
        }
    tlrs_device_transfer(device, self->tables.device, delay, 2 * signals * (int64_t)sizeof *delay);
    device->ops->place_pulses(device, self->pulse, self->tables.device,
                              self->tables.device + signals, signals, self->block);
}

tlrs_status tlrs_arrival_loader_fill(tlrs_arrival_loader *loader, tlrs_error *err) {
    tlrs_device *device = loader->job->device;
    const tlrs_span samples = samples_of(loader, loader->arrivals, loader->count);
    const int64_t width = loader->space.width, sampled = loader->sampled;
    loader->sampled = 0;
    if (samples.count > loader->space.most_samples)
        TLRS_TRY(make_blocks(loader, samples.count, err));
    loader->block.samples = samples;
    if (loader->pulse.values) {
        place_pulses(loader);
        return TLRS_OK;
    }
    if (loader->count < width) TLRS_SUM(&loader->space, loader->block, {.gain = 0});
    for (int64_t first = 0; first < loader->count; first += loader->capacity) {
        const int64_t count = tlrs_min(loader->capacity, loader->count - first);
        for (int64_t c = tlrs_max(first, sampled); c < first + count; c++)
            TLRS_TRY(sample(loader, &loader->arrivals[c], samples, c - first, err));
        device->ops->swap_axes(device, (int64_t[]){count, loader->traces.count, samples.count},
                               loader->waiting, samples.count, loader->block.values + first, width);
        device->ops->wait(device);
    }
    return TLRS_OK;
}

void tlrs_arrival_loader_look_ahead(tlrs_arrival_loader *loader) {
    const tlrs_span next = tlrs_job_next_batch(loader->job);
    tlrs_prefetch_expect(&loader->prefetch, next, pieces_of(loader, next));
}
