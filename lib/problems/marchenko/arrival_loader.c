#include "problems/marchenko/arrival_loader.h"

#include "survey/plane_waves.h"

#include <string.h>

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

/* A batch is known by its first point and its count. */
static tlrs_span batch_of(const tlrs_arrival_loader *self, tlrs_span segments, int64_t step) {
    const tlrs_points *points = tlrs_arrivals_points(self->source);
    while (segments.count > 0 &&
           tlrs_segment_length(points, segments.first + segments.count - 1) <= step)
        segments.count--;
    return (tlrs_span){tlrs_points_before(points, segments.first) + step, segments.count};
}

static void list_points(tlrs_arrival_loader *self, tlrs_span batch) {
    const tlrs_points *points = tlrs_arrivals_points(self->source);
    const int64_t segment = tlrs_segment_of(points, batch.first),
                  step = batch.first - tlrs_points_before(points, segment);
    for (int64_t c = 0; c < batch.count; c++)
        self->points[c] = tlrs_points_before(points, segment + c) + step;
}

static tlrs_status prepare(tlrs_arrival_loader *self, tlrs_span columns, tlrs_error *err) {
    if (self->on_device) return tlrs_device_times_stage(&self->times, self->points, columns, err);
    return tlrs_arrivals_prepare(self->source, self->points + columns.first, columns.count,
                                 self->next + columns.first, err);
}

static tlrs_status read_pieces(void *state, tlrs_span batch, tlrs_span pieces, tlrs_error *err) {
    tlrs_arrival_loader *self = state;
    const int64_t end = pieces.first + pieces.count,
                  unprepared = tlrs_min(end, batch.count) - pieces.first;
    if (pieces.first == 0) list_points(self, batch);
    if (unprepared > 0) TLRS_TRY(prepare(self, (tlrs_span){pieces.first, unprepared}, err));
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

static tlrs_status make_on_device(tlrs_pool *pool, tlrs_arrival_loader *self,
                                  tlrs_window_edges windows, tlrs_error *err) {
    const int64_t width = self->space.width, signals = self->traces.count * width;
    TLRS_ALLOC(pool, self->arrivals, width, err);
    TLRS_DEVICE_ALLOC(pool, self->job->device, self->tables.device, 2 * signals, err);
    self->times = (tlrs_device_times){.device = self->job->device,
                                      .work = {.traces = self->traces,
                                               .width = width,
                                               .window_offset = windows.offset,
                                               .delay = self->tables.device,
                                               .amplitude = self->tables.device + signals,
                                               .edge = windows.edge}};
    return tlrs_arrivals_on_device(pool, self->source, &self->times, err);
}

static tlrs_status make_on_host(tlrs_pool *pool, tlrs_job *job, tlrs_arrival_loader *self,
                                tlrs_error *err) {
    const int64_t width = self->space.width, least = tlrs_min(width, ARRIVALS_AT_ONCE),
                  floats = self->traces.count * self->space.most_samples;
    TLRS_TRY(tlrs_arrivals_alloc(pool, self->source, width, &self->arrivals, err));
    self->next = self->arrivals;
    if (job->overlaps) TLRS_TRY(tlrs_arrivals_alloc(pool, self->source, width, &self->next, err));
    if (self->pulse.values)
        return tlrs_mirror_make(pool, job->device, 2 * self->traces.count * width, &self->tables,
                                err);
    self->capacity = tlrs_job_grant_prefetch(job, (width - least) * floats) ? width : least;
    return TLRS_OK;
}

tlrs_status tlrs_arrival_loader_make(tlrs_pool *pool, tlrs_job *job, tlrs_arrivals *source,
                                     int64_t width, int64_t samples, tlrs_window_edges windows,
                                     tlrs_arrival_loader *loader, tlrs_error *err) {
    const tlrs_pulse *pulse = tlrs_arrivals_pulse(source);
    *loader = (tlrs_arrival_loader){
        .space = tlrs_time_space(&job->loaded, TLRS_RECEIVERS, width, (tlrs_span){0, samples}),
        .on_device = tlrs_arrivals_suit_device(source),
        .job = job,
        .source = source,
        .traces = tlrs_own_traces(&job->loaded, TLRS_RECEIVERS),
        .prefetch = {read_pieces, loader, tlrs_arrivals_grain(source),
                     .computes = tlrs_arrivals_are_made(source)}};
    TLRS_ALLOC(pool, loader->points, width, err);
    TLRS_TRY(tlrs_arrivals_count(pool, source, width, err));
    if (pulse) {
        loader->pulse = *pulse;
        loader->pulse.values = tlrs_device_clone(
            pool, job->device, pulse->values, pulse->count * (int64_t)sizeof *pulse->values, err);
        if (!loader->pulse.values) return TLRS_ENOMEM;
    }
    TLRS_TRY(loader->on_device ? make_on_device(pool, loader, windows, err)
                               : make_on_host(pool, job, loader, err));
    TLRS_TRY(tlrs_pool_adopt(pool, &loader->sized, err));
    return make_blocks(loader, samples, err);
}

static tlrs_status take_prepared(tlrs_arrival_loader *self, int64_t count, tlrs_error *err) {
    self->count = count;
    if (self->on_device)
        return tlrs_arrivals_take_from_device(self->source, &self->times, self->points, count,
                                              self->arrivals, err);
    tlrs_arrival *spent = self->arrivals;
    self->arrivals = self->next;
    self->next = spent;
    return TLRS_OK;
}

tlrs_status tlrs_arrival_loader_take(tlrs_arrival_loader *loader, tlrs_span segments, int64_t step,
                                     tlrs_error *err) {
    const tlrs_span batch = batch_of(loader, segments, step);
    TLRS_TRY(tlrs_prefetch_take(&loader->prefetch, batch, pieces_of(loader, batch), err));
    return take_prepared(loader, batch.count, err);
}

void tlrs_arrival_loader_look_ahead(tlrs_arrival_loader *loader, tlrs_span segments, int64_t step) {
    const tlrs_span next = batch_of(loader, segments, step);
    tlrs_prefetch_expect(&loader->prefetch, next, pieces_of(loader, next));
}

tlrs_status tlrs_arrival_loader_take_points(tlrs_arrival_loader *loader, const int64_t *points,
                                            int64_t count, tlrs_error *err) {
    memcpy(loader->points, points, (size_t)count * sizeof *points);
    TLRS_TRY(prepare(loader, (tlrs_span){0, count}, err));
    return take_prepared(loader, count, err);
}

static void upload_tables(const tlrs_arrival_loader *self) {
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
    tlrs_device_transfer(self->job->device, self->tables.device, delay,
                         2 * signals * (int64_t)sizeof *delay);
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
        const int64_t signals = loader->traces.count * width;
        if (!loader->on_device) upload_tables(loader);
        device->ops->place_pulses(device, loader->pulse, loader->tables.device,
                                  loader->tables.device + signals, signals, loader->block);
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

void tlrs_arrival_loader_copy_times(const tlrs_arrival_loader *loader, tlrs_mirror to) {
    tlrs_device *device = loader->job->device;
    const int64_t count = loader->count * loader->job->loaded.kernel->survey.receivers.count;
    const float *from = loader->on_device ? loader->times.work.traveltime : to.host;
    for (int64_t i = 0; !loader->on_device && i < count; i++)
        to.host[i] = (float)loader->arrivals->traveltime[i];
    if (from != to.device) tlrs_device_copy(device, to.device, from, count * (int64_t)sizeof *from);
}
