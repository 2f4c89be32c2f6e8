#include "io/hdf5/image.h"
#include "io/segy/trace_code.h"
#include "survey/import/header_audit.h"
#include "survey/import/model_grid.h"
#include "survey/import/station_set.h"
#include "survey/import/targets.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH_COLUMNS = 64, BATCH_TRACES = TLRS_STENCIL_TRACES * BATCH_COLUMNS };
enum { RECEIVER, MIDPOINT, SOURCE, PLACES };
enum { CWP_DEPTH_CODE = 130, OLD_CWP_DEPTH_CODE = 30 };

typedef struct {
    int64_t number;
    double xy[PLACES][2]; /* Any of these pairs of fields may hold the trace's position. */
} model_trace;

typedef struct {
    const tlrs_context *context;
    const tlrs_import_job *job;
    tlrs_trace_reader *reader;
    const tlrs_trace_set *set;
    tlrs_trace_header headers[BATCH_TRACES], first_header;
    model_trace *traces; /* These are the live ones. */
    int64_t live_count;
    tlrs_station_set positions; /* They are numbered like `traces`. */
    tlrs_model_grid model;
} importer;

static bool is_live(const importer *in, const tlrs_trace_header *header) {
    const tlrs_trace_kind kind = tlrs_trace_kind_of(header->code);
    if (in->job->trace_code) return header->code == in->job->trace_code && !header->is_zero;
    return kind != TLRS_TRACE_DEAD && kind != TLRS_TRACE_DUMMY && kind != TLRS_TRACE_RECORDER &&
           !header->is_zero;
}

static tlrs_status add_trace(importer *in, int64_t number, const tlrs_trace_header *header,
                             tlrs_error *err) {
    if (in->live_count == 0) in->first_header = *header;
    if (header->start_time != in->first_header.start_time && isnan(in->job->z0))
        return tlrs_trace_reader_refuse(in->reader, number,
                                        "starts at another depth than the first (delrt); put the "
                                        "model on one datum, or give {z0} if delrt is no depth",
                                        err);
    model_trace *trace = &in->traces[in->live_count++];
    trace->number = number;
    memcpy(trace->xy[RECEIVER], header->receiver, sizeof *trace->xy);
    memcpy(trace->xy[MIDPOINT], header->midpoint, sizeof *trace->xy);
    memcpy(trace->xy[SOURCE], header->source, sizeof *trace->xy);
    if (in->job->dx == 0) return TLRS_OK;
    trace->xy[RECEIVER][0] = in->job->x0 + (double)number * in->job->dx;
    trace->xy[RECEIVER][1] = 0;
    return TLRS_OK;
}

static tlrs_status read_headers(tlrs_pool *pool, importer *in, tlrs_error *err) {
    tlrs_header_audit audit = {0};
    TLRS_ALLOC(pool, in->traces, in->set->trace_count, err);
    for (int64_t first = 0; first < in->set->trace_count; first += BATCH_TRACES) {
        const int64_t count = tlrs_min(BATCH_TRACES, in->set->trace_count - first);
        int64_t numbers[BATCH_TRACES];
        for (int64_t i = 0; i < count; i++) numbers[i] = first + i;
        TLRS_TRY(tlrs_trace_reader_read(in->reader, numbers, count, in->headers, NULL, err));
        for (int64_t i = 0; i < count; i++) {
            if (!is_live(in, &in->headers[i])) continue;
            in->headers[i].offset = 0; /* A model has no offsets to compare. */
            tlrs_header_audit_add(&audit, first + i, &in->headers[i]);
            TLRS_TRY(add_trace(in, first + i, &in->headers[i], err));
        }
    }
    if (in->live_count == 0)
        return TLRS_FAIL(
            err, TLRS_EDATA,
            "%s: all its traces are dead, zero or of another {trace-id}; check that it "
            "holds velocities",
            in->set->name);
    return tlrs_header_audit_report(&audit, in->context, in->reader, true, err);
}

static bool varies(const importer *in, int place) {
    for (int64_t i = 1; i < in->live_count; i++)
        if (in->traces[i].xy[place][0] != in->traces[0].xy[place][0] ||
            in->traces[i].xy[place][1] != in->traces[0].xy[place][1])
            return true;
    return in->live_count == 1;
}

/* Tests whether SU's f2 and d2 give the same line as the whole numbers in gx, but exactly. */
static bool su_axis_refines(const importer *in) {
    const double unit = in->set->layout.length_unit;
    bool agrees = in->set->layout.su_axes.d2 != 0 && in->job->dx == 0;
    for (const model_trace *at = in->traces; agrees && at < in->traces + in->live_count; at++)
        agrees = fabs(at->xy[MIDPOINT][0] - at->xy[RECEIVER][0]) < unit &&
                 fabs(remainder(at->xy[RECEIVER][0], unit)) < 1e-6 &&
                 at->xy[RECEIVER][1] == in->traces->xy[RECEIVER][1];
    return agrees;
}

static tlrs_status find_positions(tlrs_pool *pool, importer *in, tlrs_error *err) {
    const bool refined = su_axis_refines(in);
    int place = RECEIVER;
    while (!refined && place < PLACES && !varies(in, place)) place++;
    if (place == PLACES)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: its traces all have one position; give {dx}, or name the bytes of gx "
                         "and gy with {header}",
                         in->set->name);
    for (int64_t i = 0; i < in->live_count; i++) {
        const model_trace *trace = &in->traces[i];
        const double xyz[] = {trace->xy[refined ? MIDPOINT : place][0], trace->xy[place][1], 0};
        int32_t number;
        TLRS_TRY(tlrs_station_set_add(pool, &in->positions, xyz, TLRS_STATION_LIVE, &number, err));
        if (number != i)
            return tlrs_trace_reader_refuse(in->reader, trace->number,
                                            "has the position of an earlier one; give a model with "
                                            "one trace for each x and y, or name the bytes of gx "
                                            "and gy with {header}",
                                            err);
    }
    return TLRS_OK;
}

/* In depth, SEG-Y's delrt holds metres or feet in place of milliseconds, and dt thousandths. */
static double first_depth(const importer *in, double step) {
    const tlrs_segy_layout *layout = &in->set->layout;
    const bool from_f1 = layout->su_axes.f1 != 0;
    const double top =
        layout->length_unit * (from_f1 ? layout->su_axes.f1 : 1e3 * in->first_header.start_time);
    const double own_step = layout->length_unit * (from_f1 ? layout->su_axes.d1 : 1e3 * layout->dt);
    if (top != 0 && own_step != 0 && fabs(own_step - step) > 1e-3 * step &&
        (from_f1 || layout->su_axes.d1 == 0))
        tlrs_warn(in->context,
                  "%s: %s puts its first sample at %g m, though its headers give another step; "
                  "give {z0} to confirm or correct that",
                  in->set->name, from_f1 ? "f1" : "delrt", top);
    return top;
}

static tlrs_status find_depths(tlrs_pool *pool, importer *in, tlrs_error *err) {
    const tlrs_segy_layout *layout = &in->set->layout;
    const int code = in->first_header.code;
    tlrs_grid *grid = &in->model.grid;
    /* On a time axis d1 repeats dt. */
    const bool d1_is_depth = layout->su_axes.d1 > 0.1 || layout->dt_field == 0 ||
                             code == CWP_DEPTH_CODE || code == OLD_CWP_DEPTH_CODE;
    const double d1 = d1_is_depth && layout->su_axes.d1 < 1e6 ? layout->su_axes.d1 : 0;
    const double step = in->job->dz > 0 ? in->job->dz : layout->length_unit * d1;
    if (!(step > 0))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: does not tell its depth step in metres; give {dz}",
                         in->set->name);
    const double top = isnan(in->job->z0) ? first_depth(in, step) : in->job->z0;
    grid->count[2] = in->set->sample_count;
    TLRS_ALLOC(pool, grid->axis[2], grid->count[2], err);
    for (int64_t k = 0; k < grid->count[2]; k++) grid->axis[2][k] = top + (double)k * step;
    return TLRS_OK;
}

static tlrs_status report_grid(const importer *in, tlrs_error *err) {
    const tlrs_model_grid *model = &in->model;
    const tlrs_grid *grid = &model->grid;
    const char *name = in->set->name;
    const int64_t columns = grid->count[0] * grid->count[1];
    const bool is_full = model->step == 0 && columns == in->live_count;
    const int64_t outliers =
        tlrs_warn_of_outliers(in->context, name, "position", &in->positions.stations);
    if (outliers && model->step > model->spacing)
        return TLRS_FAIL(err, TLRS_EDATA,
                         "%s: a grid that reached its outlying traces would be too coarse; correct "
                         "their coordinates, or mark them dead",
                         name);
    if (model->step > 2 * model->spacing)
        tlrs_warn(in->context,
                  "%s: lies oblique to x and y, and its grid is coarsened from %.4g to %.4g m to "
                  "limit its size; a line keeps every trace with {dx}, in coordinates along it",
                  name, model->spacing, model->step);
    else if (model->step > 0)
        tlrs_note(in->context, "interpolating the traces to a grid of about %.4g m along x and y",
                  model->step);
    if (in->live_count < in->set->trace_count && !in->job->trace_code)
        tlrs_warn(in->context, "%s: %" PRId64 " traces are dead or zero; their neighbours stand in",
                  name, in->set->trace_count - in->live_count);
    else if (model->step == 0 && !is_full)
        tlrs_warn(in->context,
                  "%s: %" PRId64 " of the grid's %" PRId64
                  " columns have no trace; their neighbours stand in",
                  name, columns - in->live_count, columns);
    for (int axis = 0; axis < 3; axis++)
        tlrs_note(in->context, "%c: %" PRId64 " points from %.10g to %.10g m", 'x' + axis,
                  grid->count[axis], grid->axis[axis][0], grid->axis[axis][grid->count[axis] - 1]);
    if (in->set->layout.length_unit != 1 && in->job->conditioning.gain == 1)
        tlrs_warn(in->context, "%s: is in feet; if its velocities are in ft/s, give {gain} 0.3048",
                  name);
    return TLRS_OK;
}

static int ascending(const void *left, const void *right) {
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* The traces that a batch of columns needs. */
typedef struct {
    int64_t count, numbers[BATCH_TRACES];
    double *samples; /* [count][depth] */
} trace_batch;

static tlrs_status read_batch(importer *in, const tlrs_stencil *stencils, int64_t columns,
                              trace_batch *batch, tlrs_error *err) {
    const int64_t listed = TLRS_STENCIL_TRACES * columns, depths = in->set->sample_count;
    for (int64_t i = 0; i < listed; i++)
        batch->numbers[i] =
            in->traces[stencils[i / TLRS_STENCIL_TRACES].position[i % TLRS_STENCIL_TRACES]].number;
    qsort(batch->numbers, (size_t)listed, sizeof *batch->numbers, ascending);
    batch->count = 0;
    for (int64_t i = 0; i < listed; i++)
        if (i == 0 || batch->numbers[i] != batch->numbers[batch->count - 1])
            batch->numbers[batch->count++] = batch->numbers[i];
    TLRS_TRY(tlrs_trace_reader_read(in->reader, batch->numbers, batch->count, in->headers,
                                    batch->samples, err));
    for (int64_t i = 0; i < batch->count * depths; i++) {
        batch->samples[i] *= in->job->conditioning.gain;
        if (!(fabs(batch->samples[i]) <= FLT_MAX))
            return tlrs_trace_reader_refuse(in->reader, batch->numbers[i / depths], TLRS_TOO_LARGE,
                                            err);
    }
    return TLRS_OK;
}

static void interpolate(const importer *in, const tlrs_stencil *stencil, const trace_batch *batch,
                        float *column) {
    const int64_t depths = in->set->sample_count;
    const double *traces[TLRS_STENCIL_TRACES], *weight = stencil->weight;
    for (int i = 0; i < TLRS_STENCIL_TRACES; i++) {
        const int64_t *found = bsearch(&in->traces[stencil->position[i]].number, batch->numbers,
                                       (size_t)batch->count, sizeof *found, ascending);
        traces[i] = batch->samples + (found - batch->numbers) * depths;
    }
    for (int64_t k = 0; k < depths; k++)
        column[k] =
            (float)(weight[0] * traces[0][k] + weight[1] * traces[1][k] + weight[2] * traces[2][k]);
}

static tlrs_status write_columns(tlrs_pool *pool, importer *in, tlrs_image_writer *writer,
                                 tlrs_error *err) {
    const int64_t *count = in->model.grid.count, columns = count[0] * count[1];
    trace_batch batch;
    float *column;
    TLRS_ALLOC(pool, batch.samples, tlrs_min(BATCH_TRACES, in->live_count) * count[2], err);
    TLRS_ALLOC(pool, column, count[2], err);
    for (int64_t first = 0; first < columns; first += BATCH_COLUMNS) {
        const int64_t length = tlrs_min(BATCH_COLUMNS, columns - first);
        tlrs_stencil stencils[BATCH_COLUMNS];
        for (int64_t i = 0; i < length; i++)
            stencils[i] = tlrs_model_grid_stencil(&in->model, first + i);
        TLRS_TRY(read_batch(in, stencils, length, &batch, err));
        for (int64_t i = 0; i < length; i++) {
            interpolate(in, &stencils[i], &batch, column);
            TLRS_TRY(tlrs_image_writer_column(writer, "data", first + i, column, err));
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_import_model(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_import_job *job, tlrs_trace_reader *reader,
                              tlrs_error *err) {
    importer in = {
        .context = context, .job = job, .reader = reader, .set = tlrs_trace_reader_set(reader)};
    tlrs_image_writer *writer;
    TLRS_TRY(read_headers(pool, &in, err));
    TLRS_TRY(find_depths(pool, &in, err));
    TLRS_TRY(find_positions(pool, &in, err));
    TLRS_TRY(tlrs_model_grid_make(pool, &in.positions.stations, &in.model, err));
    TLRS_TRY(report_grid(&in, err));
    TLRS_TRY(tlrs_image_writer_create(pool, context, job->output, &in.model.grid, &writer, err));
    TLRS_TRY(tlrs_image_writer_add(writer, "data", "velocity", "m/s", err));
    TLRS_TRY(write_columns(pool, &in, writer, err));
    return tlrs_image_writer_commit(writer, err);
}
