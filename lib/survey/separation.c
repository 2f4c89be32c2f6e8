#include "survey/separation.h"

#include "core/fast_length.h"
#include "core/parallel.h"
#include "io/slices.h"
#include "survey/lattice.h"

#include <complex.h>
#include <fftw3.h>
#include <inttypes.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum { PRESSURE, VZ, DOWN = PRESSURE, UP = VZ };
enum { NARROWEST_SPREAD = 12 };

typedef struct {
    const tlrs_separation_job *job;
    const tlrs_survey *survey;
    tlrs_slice_reader *readers[2];
    tlrs_survey_map vz_map;
    tlrs_lattice lattice;
    int64_t padded[2], size; /* of the wavenumber plane */
    tlrs_c64 **planes;       /* [thread][field]; double, so that any magnitude is safe */
    fftw_plan forward, backward;
    double *gains[2];   /* on each field at each wavenumber, for one frequency */
    tlrs_c32 *slice[2]; /* pressure and vz, then down and up in their place */
    double energy[2];   /* of pressure, and of vz as a pressure */
} separation;

static tlrs_status open_inputs(tlrs_pool *pool, const tlrs_context *context, separation *work,
                               tlrs_error *err) {
    const char *paths[] = {work->job->pressure, work->job->vz};
    for (int field = PRESSURE; field <= VZ; field++)
        TLRS_TRY(tlrs_slice_reader_open(pool, context, (tlrs_names){1, &paths[field]},
                                        &work->readers[field], err));
    const tlrs_survey *survey = work->survey = tlrs_slice_reader_survey(work->readers[PRESSURE]);
    const tlrs_survey *other = tlrs_slice_reader_survey(work->readers[VZ]);
    TLRS_TRY(
        tlrs_survey_match(pool, survey, paths[PRESSURE], other, paths[VZ], &work->vz_map, err));
    for (int64_t i = 0; i < survey->bin_count; i++)
        if (tlrs_survey_find_bin(other, survey->bins[i]) < 0)
            return TLRS_FAIL(
                err, TLRS_EDATA, "%s: lacks the %g Hz of %s; import both with one band", paths[VZ],
                tlrs_bin_frequency(&survey->sampling, survey->bins[i]), paths[PRESSURE]);
    const int64_t size = survey->sources.count * survey->receivers.count;
    const double needed = 2 * (double)size * sizeof(tlrs_c32);
    if (needed > (double)tlrs_context_free_memory(context))
        return TLRS_FAIL(err, TLRS_ENOMEM,
                         "%s: two slices take %.3g MB, more than is free; raise {memory}",
                         paths[PRESSURE], needed / 1e6);
    for (int field = PRESSURE; field <= VZ; field++)
        TLRS_ALLOC(pool, work->slice[field], size, err);
    return TLRS_OK;
}

static void destroy_plans(void *object) {
    const separation *work = object;
    fftw_destroy_plan(work->forward);
    fftw_destroy_plan(work->backward);
}

/* Padding keeps what spreads from one end of the spread from wrapping onto the other. */
static tlrs_status plan_transforms(tlrs_pool *pool, separation *work, tlrs_error *err) {
    const int64_t *count = work->lattice.count;
    const bool line = work->lattice.dimensions == 2;
    const int buffers = 2 * tlrs_thread_count();
    work->padded[0] = tlrs_fast_length((line ? 3 : 2) * count[0]);
    work->padded[1] = line ? 1 : tlrs_fast_length(2 * count[1]);
    work->size = work->padded[0] * work->padded[1];
    TLRS_ALLOC(pool, work->planes, buffers, err);
    for (int i = 0; i < buffers; i++) TLRS_ALLOC(pool, work->planes[i], work->size, err);
    for (int field = PRESSURE; field <= VZ; field++)
        TLRS_ALLOC(pool, work->gains[field], work->size, err);
    const int rows = (int)work->padded[0], columns = (int)work->padded[1];
    tlrs_c64 *plane = work->planes[0];
    work->forward = fftw_plan_dft_2d(rows, columns, plane, plane, FFTW_FORWARD, FFTW_ESTIMATE);
    work->backward = fftw_plan_dft_2d(rows, columns, plane, plane, FFTW_BACKWARD, FFTW_ESTIMATE);
    return tlrs_pool_defer(pool, destroy_plans, work, err);
}

/* Cycles a metre at one point of the plane, through the reciprocal lattice. */
static double wavenumber(const separation *work, int64_t index) {
    const double(*step)[2] = work->lattice.step;
    const int64_t place[] = {index / work->padded[1], index % work->padded[1]};
    double cycles[2];
    for (int k = 0; k < 2; k++)
        cycles[k] = remainder((double)place[k] / (double)work->padded[k], 1);
    if (work->lattice.dimensions == 2) return fabs(cycles[0]) / hypot(step[0][0], step[0][1]);
    return hypot(cycles[0] * step[1][1] - cycles[1] * step[0][1],
                 cycles[1] * step[0][0] - cycles[0] * step[1][0]) /
           fabs(step[0][0] * step[1][1] - step[0][1] * step[1][0]);
}

static double impedance(const tlrs_separation_job *job) {
    return job->density * job->velocity * job->vz_scale;
}

static void set_gains(separation *work, double frequency) {
    const tlrs_separation_job *job = work->job;
    for (int64_t i = 0; i < work->size; i++) {
        const double sine = frequency > 0 ? job->velocity * wavenumber(work, i) / frequency : 1;
        const double angle = asin(fmin(sine, 1)), degrees = angle * 180 / M_PI;
        const double across = (degrees - job->taper_start) / (job->taper_end - job->taper_start);
        const double taper = degrees >= job->taper_end     ? 0
                             : degrees <= job->taper_start ? 1
                                                           : pow(cos(M_PI / 2 * across), 2);
        work->gains[PRESSURE][i] = taper / 2 / (double)work->size;
        work->gains[VZ][i] = work->gains[PRESSURE][i] * impedance(job) / cos(angle);
    }
}

static void split_by_angle(const separation *work, int thread, tlrs_c32 *rows[2]) {
    const int64_t receivers = work->survey->receivers.count, width = work->padded[1];
    int64_t(*node)[2] = work->lattice.node;
    tlrs_c64 *const *planes = work->planes + 2 * thread;
    for (int field = PRESSURE; field <= VZ; field++) {
        tlrs_c64 *plane = memset(planes[field], 0, (size_t)work->size * sizeof *plane);
        for (int64_t r = 0; r < receivers; r++)
            plane[node[r][0] * width + node[r][1]] = rows[field][r];
        fftw_execute_dft(work->forward, plane, plane);
        for (int64_t i = 0; i < work->size; i++) plane[i] *= work->gains[field][i];
        fftw_execute_dft(work->backward, plane, plane);
    }
    for (int64_t r = 0; r < receivers; r++) {
        const int64_t at = node[r][0] * width + node[r][1];
        rows[DOWN][r] = (tlrs_c32)(planes[PRESSURE][at] + planes[VZ][at]);
        rows[UP][r] = (tlrs_c32)(planes[PRESSURE][at] - planes[VZ][at]);
    }
}

static void split_slice(separation *work) {
    const int64_t receivers = work->survey->receivers.count;
    const double factor = impedance(work->job);
    double pressure_energy = 0, vz_energy = 0;
#pragma omp parallel for reduction(+ : pressure_energy, vz_energy)
    for (int64_t s = 0; s < work->survey->sources.count; s++) {
        tlrs_c32 *rows[] = {work->slice[PRESSURE] + s * receivers,
                            work->slice[VZ] + work->vz_map.sources[s] * receivers};
        for (int64_t r = 0; r < receivers; r++) {
            const tlrs_c64 pressure = rows[PRESSURE][r], vz = factor * (tlrs_c64)rows[VZ][r];
            pressure_energy += creal(pressure * conj(pressure));
            vz_energy += creal(vz * conj(vz));
            if (work->lattice.dimensions) continue;
            rows[DOWN][r] = (tlrs_c32)((pressure + vz) / 2);
            rows[UP][r] = (tlrs_c32)((pressure - vz) / 2);
        }
        if (work->lattice.dimensions) split_by_angle(work, omp_get_thread_num(), rows);
    }
    work->energy[PRESSURE] += pressure_energy;
    work->energy[VZ] += vz_energy;
}

/* vz is read with its receivers in the pressure's order, but its sources in its own. */
static tlrs_status separate_slice(separation *work, int64_t index, tlrs_slice_writer *writers[2],
                                  tlrs_error *err) {
    const tlrs_survey *survey = work->survey;
    const int64_t sources = survey->sources.count, receivers = survey->receivers.count;
    const int64_t bin = survey->bins[index], *vz_row = work->vz_map.sources;
    TLRS_TRY(tlrs_slice_reader_read(work->readers[PRESSURE], index, work->slice[PRESSURE], err));
    TLRS_TRY(tlrs_slice_reader_read_columns(
        work->readers[VZ], tlrs_survey_find_bin(tlrs_slice_reader_survey(work->readers[VZ]), bin),
        work->vz_map.receivers, receivers, work->slice[VZ], err));
    if (work->lattice.dimensions) set_gains(work, tlrs_bin_frequency(&survey->sampling, bin));
    split_slice(work);
    for (int64_t first = 0, end = 1; first < sources; first = end++) {
        while (end < sources && vz_row[end] == vz_row[end - 1] + 1) end++;
        TLRS_TRY(tlrs_slice_writer_write(writers[UP], index, (tlrs_span){first, end - first},
                                         work->slice[UP] + vz_row[first] * receivers, err));
    }
    return tlrs_slice_writer_write(writers[DOWN], index, (tlrs_span){0, sources}, work->slice[DOWN],
                                   err);
}

static void announce(const tlrs_context *context, const separation *work) {
    const tlrs_lattice *lattice = &work->lattice;
    const int64_t holes = lattice->count[0] * lattice->count[1] - work->survey->receivers.count;
    if (!lattice->dimensions) {
        tlrs_warn(context,
                  "%s: the receivers are not on a level, regular line or grid, so normal incidence "
                  "is assumed; oblique waves will leak between down and up",
                  work->job->pressure);
        return;
    }
    tlrs_note(context, "separating by angle in %d-D, on %" PRId64 " x %" PRId64 " receivers",
              lattice->dimensions, lattice->count[0], lattice->count[1]);
    const int64_t across = lattice->dimensions == 2
                               ? lattice->count[0]
                               : tlrs_min(lattice->count[0], lattice->count[1]);
    if (across < NARROWEST_SPREAD)
        tlrs_warn(context,
                  "%s: the spread is only %" PRId64
                  " receivers across, so its edges blur the angles",
                  work->job->pressure, across);
    if (holes)
        tlrs_warn(context, "%s: %" PRId64 " places of the grid have no receiver, and count as zero",
                  work->job->pressure, holes);
}

static tlrs_status separate(tlrs_pool *pool, const tlrs_context *context, separation *work,
                            tlrs_error *err) {
    const tlrs_separation_job *job = work->job;
    tlrs_slice_writer *writers[2];
    TLRS_TRY(open_inputs(pool, context, work, err));
    TLRS_TRY(tlrs_lattice_find(pool, &work->survey->receivers, &work->lattice, err));
    if (work->lattice.dimensions) TLRS_TRY(plan_transforms(pool, work, err));
    TLRS_TRY(tlrs_slice_writer_create(pool, context, job->down, work->survey, &writers[DOWN], err));
    TLRS_TRY(tlrs_slice_writer_create(pool, context, job->up, work->survey, &writers[UP], err));
    announce(context, work);
    for (int64_t i = 0; i <= work->survey->bin_count; i++) {
        tlrs_report(context,
                    (tlrs_progress){"slices", (double)i, (double)work->survey->bin_count, -1});
        if (i < work->survey->bin_count) TLRS_TRY(separate_slice(work, i, writers, err));
    }
    const double balance = sqrt(work->energy[VZ] / work->energy[PRESSURE]);
    if (balance < 0.2 || balance > 5)
        tlrs_warn(context,
                  "%s: density times velocity times vz is %.3g times the pressure, where about 1 "
                  "is usual; check {vz-scale}",
                  job->vz, balance);
    TLRS_TRY(tlrs_slice_writer_commit(writers[DOWN], err));
    return tlrs_slice_writer_commit(writers[UP], err);
}

tlrs_status tlrs_separate(const tlrs_context *context, const tlrs_separation_job *job,
                          int *dimensions, tlrs_error *err) {
    tlrs_pool scratch = {0};
    separation work = {.job = job};
    if (job->taper_start > job->taper_end)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{taper-start} is beyond {taper-end}; exchange them");
    const tlrs_status status = tlrs_pool_finish(&scratch, separate(&scratch, context, &work, err));
    *dimensions = work.lattice.dimensions;
    return status;
}
