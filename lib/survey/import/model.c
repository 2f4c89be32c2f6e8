#include "io/hdf5/image.h"
#include "survey/import/targets.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_TRACES = 256, RECEIVER = 0, MIDPOINT = 1, SOURCE = 2, PLACES = 3 };

typedef struct {
    const tlrs_import_job *job;
    tlrs_trace_reader *reader;
    const tlrs_trace_set *set;
    tlrs_trace_header headers[BATCH_TRACES];
    double (*xy)[PLACES][2]; /* [trace]: each pair of fields that may hold its position */
    int place;               /* the pair that does */
    tlrs_grid grid;
} model;

/* Gives the number of traces read. */
static tlrs_status read_batch(model *in, int64_t first, double *samples, int64_t *count,
                              tlrs_error *err) {
    int64_t traces[BATCH_TRACES];
    *count = tlrs_min(BATCH_TRACES, in->set->trace_count - first);
    for (int64_t i = 0; i < *count; i++) traces[i] = first + i;
    return tlrs_trace_reader_read(in->reader, traces, *count, in->headers, samples, err);
}

static bool varies(const model *in, int place) {
    for (int64_t i = 1; i < in->set->trace_count; i++)
        if (in->xy[i][place][0] != in->xy[0][place][0] ||
            in->xy[i][place][1] != in->xy[0][place][1])
            return true;
    return in->set->trace_count == 1;
}

static tlrs_status read_positions(tlrs_pool *pool, model *in, tlrs_error *err) {
    TLRS_ALLOC(pool, in->xy, in->set->trace_count, err);
    for (int64_t first = 0, count; first < in->set->trace_count; first += count) {
        TLRS_TRY(read_batch(in, first, NULL, &count, err));
        for (int64_t i = 0; i < count; i++) {
            double(*xy)[2] = in->xy[first + i];
            memcpy(xy[RECEIVER], in->headers[i].receiver, sizeof *xy);
            memcpy(xy[MIDPOINT], in->headers[i].midpoint, sizeof *xy);
            memcpy(xy[SOURCE], in->headers[i].source, sizeof *xy);
            if (in->job->dx == 0) continue;
            xy[RECEIVER][0] = in->job->x0 + (double)(first + i) * in->job->dx;
            xy[RECEIVER][1] = 0;
        }
    }
    while (in->place < PLACES && !varies(in, in->place)) in->place++;
    if (in->place < PLACES) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: its traces all have one position; give {dx}, or name the bytes of gx and "
                     "gy with {header}",
                     in->set->name);
}

static int ascending(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static tlrs_status find_axis(tlrs_pool *pool, model *in, int axis, tlrs_error *err) {
    double *values;
    int64_t count = 1;
    TLRS_ALLOC(pool, values, in->set->trace_count, err);
    for (int64_t i = 0; i < in->set->trace_count; i++) values[i] = in->xy[i][in->place][axis];
    qsort(values, (size_t)in->set->trace_count, sizeof *values, ascending);
    for (int64_t i = 1; i < in->set->trace_count; i++)
        if (values[i] != values[count - 1]) values[count++] = values[i];
    in->grid.axis[axis] = values;
    in->grid.count[axis] = count;
    return TLRS_OK;
}

static tlrs_status find_depths(tlrs_pool *pool, model *in, tlrs_error *err) {
    const double *su_axes = in->set->layout.su_axes;
    /* On a time axis d1 repeats dt. */
    const bool su_depth = su_axes[0] > 0.1 && su_axes[0] < 1e6;
    const double step = in->job->dz > 0 ? in->job->dz : su_depth ? su_axes[0] : 0;
    const double top = !isnan(in->job->z0) ? in->job->z0 : su_depth ? su_axes[1] : 0;
    if (step == 0)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: does not tell its depth step in metres; give {dz}, and {z0} if the "
                         "first sample is not at 0",
                         in->set->name);
    in->grid.count[2] = in->set->sample_count;
    TLRS_ALLOC(pool, in->grid.axis[2], in->grid.count[2], err);
    for (int64_t k = 0; k < in->grid.count[2]; k++) in->grid.axis[2][k] = top + (double)k * step;
    return TLRS_OK;
}

static int64_t column_of(const model *in, int64_t trace) {
    int64_t column = 0;
    for (int axis = 0; axis < 2; axis++) {
        const double *values = in->grid.axis[axis];
        const double *found = bsearch(&in->xy[trace][in->place][axis], values,
                                      (size_t)in->grid.count[axis], sizeof *values, ascending);
        column = column * in->grid.count[axis] + (found - values);
    }
    return column;
}

static tlrs_status check_coverage(tlrs_pool *pool, const model *in, tlrs_error *err) {
    const int64_t *count = in->grid.count, traces = in->set->trace_count;
    bool *taken, once = count[0] * count[1] == traces;
    TLRS_ALLOC(pool, taken, traces, err);
    for (int64_t i = 0; once && i < traces; i++) {
        once = !taken[column_of(in, i)];
        taken[column_of(in, i)] = true;
    }
    if (once) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: its %" PRId64 " traces do not fill the grid of %" PRId64 " x by %" PRId64
                     " y once each; resample the model along x and y",
                     in->set->name, traces, count[0], count[1]);
}

static tlrs_status copy_columns(tlrs_pool *pool, model *in, tlrs_image_writer *writer,
                                tlrs_error *err) {
    const int64_t depths = in->grid.count[2];
    double *samples;
    float *column;
    TLRS_ALLOC(pool, samples, tlrs_min(BATCH_TRACES, in->set->trace_count) * depths, err);
    TLRS_ALLOC(pool, column, depths, err);
    for (int64_t first = 0, count; first < in->set->trace_count; first += count) {
        TLRS_TRY(read_batch(in, first, samples, &count, err));
        for (int64_t i = 0; i < count; i++) {
            for (int64_t k = 0; k < depths; k++)
                column[k] = (float)(in->job->conditioning.gain * samples[i * depths + k]);
            TLRS_TRY(
                tlrs_image_writer_column(writer, "data", column_of(in, first + i), column, err));
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_import_model(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_import_job *job, tlrs_trace_reader *reader,
                              tlrs_error *err) {
    model in = {.job = job, .reader = reader, .set = tlrs_trace_reader_set(reader)};
    tlrs_image_writer *writer;
    TLRS_TRY(find_depths(pool, &in, err));
    TLRS_TRY(read_positions(pool, &in, err));
    for (int axis = 0; axis < 2; axis++) TLRS_TRY(find_axis(pool, &in, axis, err));
    TLRS_TRY(check_coverage(pool, &in, err));
    for (int axis = 0; axis < 3; axis++)
        tlrs_note(context, "%c: %" PRId64 " points from %.10g to %.10g m", 'x' + axis,
                  in.grid.count[axis], in.grid.axis[axis][0],
                  in.grid.axis[axis][in.grid.count[axis] - 1]);
    if (in.set->layout.in_feet && job->conditioning.gain == 1)
        tlrs_warn(context, "%s: is in feet; if its velocities are in ft/s, give {gain} 0.3048",
                  in.set->name);
    TLRS_TRY(tlrs_image_writer_create(pool, context, job->output, &in.grid, &writer, err));
    TLRS_TRY(tlrs_image_writer_add(writer, "data", "velocity", "m/s", err));
    TLRS_TRY(copy_columns(pool, &in, writer, err));
    return tlrs_image_writer_commit(writer, err);
}
