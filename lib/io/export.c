#include "io/export.h"

#include "core/outliers.h"
#include "io/checks.h"
#include "io/hdf5/gathers.h"
#include "io/hdf5/image.h"
#include "io/hdf5/image_reader.h"
#include "io/picture/picture.h"
#include "io/segy/writer.h"
#include "io/text/number_list.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef enum { SEGY, SU, PNG } output_format;

enum {
    LIBRARY_BYTES = 4 << 20,     /* HDF5's buffers and the writer's take about this much. */
    LARGEST_BLOCK = 256 << 20,   /* An image is read in blocks of at most so many bytes. */
    MOST_RANKED_BYTES = 16 << 20 /* A picture sorts a sample of its values to find its clip. */
};

typedef struct {
    tlrs_pool pool;
    const tlrs_context *context;
    const tlrs_export_job *job;
    output_format format;
    tlrs_export_summary *summary;
} exporter;

static const char *const axis_labels[] = {"x (m)", "y (m)", "z (m)"};
static const char *const line_labels[] = {"along the line (m)", "left of the line (m)", "z (m)"};

/* Refuses a job whose smallest piece, of so many values, does not fit in memory. */
static tlrs_status check_memory(const exporter *out, const char *piece, int64_t values,
                                int64_t bytes_each, tlrs_error *err) {
    const int64_t ranked = out->format == PNG ? tlrs_min(16 * values, MOST_RANKED_BYTES) : 0;
    const int64_t needed = values * bytes_each + ranked + LIBRARY_BYTES;
    const int64_t available = tlrs_context_free_memory(out->context);
    if (needed <= available) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_ENOMEM,
                     "%s: one %s takes %.3g MB, and only %.3g MB are free; raise {memory}",
                     out->job->input, piece, 1e-6 * (double)needed, 1e-6 * (double)available);
}

/* Makes the plan's largest coordinates cover a position. */
static void widen(tlrs_segy_plan *plan, const double xyz[3]) {
    plan->largest_xy = fmax(plan->largest_xy, fmax(fabs(xyz[0]), fabs(xyz[1])));
    plan->largest_z = fmax(plan->largest_z, fabs(xyz[2]));
}

static tlrs_status read_gather(const exporter *out, tlrs_gather_reader *reader, int64_t gather,
                               float *samples, double *scale, tlrs_error *err) {
    const tlrs_trace_filter *filter = &out->job->filter;
    TLRS_TRY(tlrs_gather_reader_read(reader, gather, samples, scale, err));
    if (filter->prepare) filter->apply(filter->state, samples, scale);
    return TLRS_OK;
}

static tlrs_status write_gathers(exporter *out, tlrs_gather_reader *reader, tlrs_number_list list,
                                 float *samples, tlrs_error *err) {
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader);
    tlrs_segy_plan plan = {.is_su = out->format == SU,
                           .endian = out->job->endian,
                           .sample_count = axes->sample_count,
                           .traces_per_gather = axes->traces.count,
                           .start = axes->start_time,
                           .step = axes->dt};
    tlrs_segy_writer *writer;
    for (int64_t i = 0; i < axes->gathers.count; i++) widen(&plan, axes->gathers.xyz + 3 * i);
    for (int64_t i = 0; i < axes->traces.count; i++) widen(&plan, axes->traces.xyz + 3 * i);
    TLRS_TRY(tlrs_gather_reader_warn_of_delay(reader, out->context, out->job->input, err));
    TLRS_TRY(
        tlrs_segy_writer_create(&out->pool, out->context, out->job->output, &plan, &writer, err));
    for (const int64_t *gather = list.items; gather < list.items + list.count; gather++) {
        double scale;
        TLRS_TRY(read_gather(out, reader, *gather, samples, &scale, err));
        for (int64_t trace = 0; trace < axes->traces.count; trace++)
            TLRS_TRY(tlrs_segy_writer_append(
                writer, *gather, trace, axes->gathers.xyz + 3 * *gather,
                axes->traces.xyz + 3 * trace, samples + trace * axes->sample_count, scale, err));
    }
    return tlrs_segy_writer_commit(writer, err);
}

/* Gives a coordinate that moves evenly from trace to trace, or else the traces' numbers. */
static tlrs_picture_axis trace_axis(const tlrs_stations *traces) {
    const int64_t last = traces->count - 1;
    for (int axis = 0; axis < 3; axis++) {
        const double *xyz = traces->xyz + axis, step = (xyz[3 * last] - xyz[0]) / (double)last;
        bool even = last > 0;
        for (int64_t i = 0; even && i <= last; i++)
            even = fabs(xyz[3 * i] - xyz[0] - (double)i * step) < 0.1 * fabs(step);
        if (even)
            return (tlrs_picture_axis){axis_labels[axis], traces->count, xyz[0], xyz[3 * last]};
    }
    return (tlrs_picture_axis){"trace", traces->count, 0, (double)last};
}

static tlrs_status draw_gather(exporter *out, tlrs_gather_reader *reader, int64_t gather,
                               float *samples, tlrs_error *err) {
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader);
    const double *xyz = axes->gathers.xyz + 3 * gather;
    const double end = axes->start_time + (double)(axes->sample_count - 1) * axes->dt;
    char title[128];
    snprintf(title, sizeof title, "gather %" PRId64 " at x %.8g  y %.8g  z %.8g", gather, xyz[0],
             xyz[1], xyz[2]);
    double angle, azimuth;
    TLRS_TRY(tlrs_gather_reader_label(reader, gather, "/angle", &angle, err));
    TLRS_TRY(tlrs_gather_reader_label(reader, gather, "/azimuth", &azimuth, err));
    if (!isnan(angle + azimuth))
        snprintf(title, sizeof title, "gather %" PRId64 " at z %.8g  angle %.4g  azimuth %.4g",
                 gather, xyz[2], angle, azimuth);
    tlrs_picture picture = {.title = title,
                            .across = trace_axis(&axes->traces),
                            .down = {"time (s)", axes->sample_count, axes->start_time, end},
                            .values = samples,
                            .percentile = out->job->percentile};
    TLRS_TRY(read_gather(out, reader, gather, samples, &picture.scale, err));
    return tlrs_picture_save(&picture, out->job->output, &out->summary->clip, err);
}

static tlrs_status export_gathers(exporter *out, tlrs_error *err) {
    const tlrs_export_job *job = out->job;
    const char *input = job->input;
    tlrs_gather_reader *reader;
    tlrs_number_list list;
    float *samples;
    TLRS_TRY(tlrs_gather_reader_open(&out->pool, (tlrs_names){1, &input}, &reader, err));
    tlrs_gather_reader_fit_memory(reader, out->context);
    const tlrs_gather_axes *axes = tlrs_gather_reader_axes(reader);
    if (!isnan(job->x) || !isnan(job->y))
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: holds gathers; pick with {gathers}, not {x} or {y}",
                         input);
    TLRS_TRY(tlrs_number_list_parse(&out->pool, tlrs_spell("{gathers}").text, job->gathers,
                                    axes->gathers.count, &list, err));
    tlrs_warn_of_outliers(out->context, input, "trace", &axes->traces);
    if (job->filter.prepare)
        TLRS_TRY(job->filter.prepare(job->filter.state, &out->pool, input, axes, err));
    /* The reader keeps a copy of its own, which may be of doubles. */
    TLRS_TRY(check_memory(out, "gather", axes->traces.count * axes->sample_count,
                          sizeof(float) + sizeof(double), err));
    TLRS_ALLOC(&out->pool, samples, axes->traces.count * axes->sample_count, err);
    out->summary->traces = (out->format == PNG ? 1 : list.count) * axes->traces.count;
    if (out->format != PNG) return write_gathers(out, reader, list, samples, err);
    if (job->gathers && list.count > 1)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "{gathers}: a picture shows one gather; give one number");
    if (list.count > 1)
        tlrs_note(out->context,
                  "drawing gather %" PRId64 " of %" PRId64 "; {gathers} picks another",
                  list.count / 2, list.count);
    return draw_gather(out, reader, list.items[list.count / 2], samples, err);
}

static void place_column(const tlrs_grid *grid, int64_t i, int64_t j, double xyz[3]) {
    tlrs_grid_point(grid, (i * grid->count[1] + j) * grid->count[2], xyz);
    xyz[2] = 0;
}

static tlrs_status write_block(const tlrs_grid *grid, const tlrs_span box[3], const float *values,
                               tlrs_segy_writer *writer, tlrs_error *err) {
    for (int64_t column = 0; column < box[0].count * box[1].count; column++) {
        const int64_t i = box[0].first + column / box[1].count;
        const int64_t j = box[1].first + column % box[1].count;
        double xyz[3];
        place_column(grid, i, j, xyz);
        TLRS_TRY(tlrs_segy_writer_append(writer, i, j, xyz, xyz, values + column * box[2].count, 1,
                                         err));
    }
    return TLRS_OK;
}

/* Reads whole inlines at a time, or parts of one if memory is short. */
static tlrs_status write_columns(exporter *out, tlrs_image_reader *reader, const tlrs_grid *grid,
                                 tlrs_segy_writer *writer, tlrs_error *err) {
    const int64_t *count = grid->count;
    const int64_t bytes =
        tlrs_min((tlrs_context_free_memory(out->context) - LIBRARY_BYTES) / 3, LARGEST_BLOCK);
    const int64_t columns = tlrs_max(bytes / (count[2] * (int64_t)sizeof(float)), 1);
    const int64_t x_step = tlrs_min(tlrs_max(columns / count[1], 1), count[0]);
    const int64_t y_step = tlrs_min(columns, count[1]);
    float *values;
    TLRS_ALLOC(&out->pool, values, x_step * y_step * count[2], err);
    for (int64_t i = 0; i < count[0]; i += x_step)
        for (int64_t j = 0; j < count[1]; j += y_step) {
            const tlrs_span box[] = {{i, tlrs_min(x_step, count[0] - i)},
                                     {j, tlrs_min(y_step, count[1] - j)},
                                     {0, count[2]}};
            TLRS_TRY(tlrs_image_reader_read(reader, box, values, err));
            TLRS_TRY(write_block(grid, box, values, writer, err));
        }
    return TLRS_OK;
}

/* Each x is an inline. */
static tlrs_status write_image(exporter *out, tlrs_image_reader *reader, const tlrs_grid *grid,
                               const double steps[3], tlrs_error *err) {
    const int64_t *count = grid->count;
    TLRS_TRY(check_memory(out, "trace", count[2], 2 * sizeof(float), err));
    tlrs_segy_plan plan = {.is_su = out->format == SU,
                           .endian = out->job->endian,
                           .in_depth = true,
                           .sample_count = count[2],
                           .traces_per_gather = count[1],
                           .start = grid->axis[2][0],
                           .step = steps[2],
                           .trace_start = count[1] == 1 ? grid->axis[0][0] : 0,
                           .trace_step = count[1] == 1 ? steps[0] : 0};
    tlrs_segy_writer *writer;
    for (int64_t i = 0; i < 2 * count[0]; i++) {
        double xyz[3];
        place_column(grid, i / 2, i % 2 * (count[1] - 1), xyz);
        widen(&plan, xyz);
    }
    TLRS_TRY(
        tlrs_segy_writer_create(&out->pool, out->context, out->job->output, &plan, &writer, err));
    out->summary->traces = count[0] * count[1];
    TLRS_TRY(write_columns(out, reader, grid, writer, err));
    return tlrs_segy_writer_commit(writer, err);
}

/* Gives the axis across which the section is cut: z for a single depth, else x or y. */
static int section_axis(const tlrs_export_job *job, const int64_t count[3]) {
    if (!isnan(job->x) || !isnan(job->y)) return isnan(job->x);
    if (count[2] == 1 && count[0] > 1 && count[1] > 1) return 2;
    return count[0] > 1 || count[1] == 1;
}

static tlrs_status draw_image(exporter *out, tlrs_image_reader *reader, const tlrs_grid *grid,
                              tlrs_error *err) {
    const int cut = section_axis(out->job, grid->count), shown[] = {cut == 0, cut == 2 ? 1 : 2};
    const double *along = grid->axis[cut], wanted = cut == 0 ? out->job->x : out->job->y;
    const int64_t *count = grid->count;
    int64_t at = count[cut] / 2;
    for (int64_t i = 0; i < count[cut]; i++)
        if (fabs(along[i] - wanted) < fabs(along[at] - wanted)) at = i;
    tlrs_picture_axis axes[2];
    for (int k = 0; k < 2; k++) {
        const double *values = grid->axis[shown[k]];
        axes[k] = (tlrs_picture_axis){(grid->line ? line_labels : axis_labels)[shown[k]],
                                      count[shown[k]], values[0], values[count[shown[k]] - 1]};
    }
    char title[64];
    float *section;
    snprintf(title, sizeof title, "image at %c %.8g", 'x' + cut, along[at]);
    tlrs_span box[] = {{0, count[0]}, {0, count[1]}, {0, count[2]}};
    box[cut] = (tlrs_span){at, 1};
    TLRS_TRY(check_memory(out, "section", axes[0].count * axes[1].count, sizeof *section, err));
    TLRS_ALLOC(&out->pool, section, axes[0].count * axes[1].count, err);
    TLRS_TRY(tlrs_image_reader_read(reader, box, section, err));
    out->summary->traces = axes[0].count;
    const tlrs_picture picture = {title, axes[0], axes[1], section, 1, out->job->percentile};
    return tlrs_picture_save(&picture, out->job->output, &out->summary->clip, err);
}

static tlrs_status export_image(exporter *out, tlrs_error *err) {
    const tlrs_export_job *job = out->job;
    tlrs_image_reader *reader;
    tlrs_grid grid;
    double steps[3];
    if (job->gathers || isnan(job->x) + isnan(job->y) < (out->format == PNG ? 1 : 2))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: is an image; give no {gathers}, and {x} or {y} only for a picture",
                         job->input);
    if (job->filter.prepare)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is an image in depth; drop {band} and {wavelet}",
                         job->input);
    TLRS_TRY(tlrs_image_reader_open(&out->pool, out->context, job->input, &grid, &reader, err));
    for (int axis = 0; axis < 3; axis++) {
        if (tlrs_even_step(grid.axis[axis], grid.count[axis], &steps[axis])) continue;
        steps[axis] = 0;
        if (axis == 2 || out->format == PNG)
            return TLRS_FAIL(err, TLRS_EDATA, "%s: /%c is not evenly spaced; resample the image",
                             job->input, 'x' + axis);
    }
    return out->format == PNG ? draw_image(out, reader, &grid, err)
                              : write_image(out, reader, &grid, steps, err);
}

tlrs_status tlrs_export(const tlrs_context *context, const tlrs_export_job *job,
                        tlrs_export_summary *summary, tlrs_error *err) {
    static const struct {
        const char *extension;
        output_format format;
    } known[] = {{".sgy", SEGY}, {".segy", SEGY}, {".su", SU}, {".png", PNG}};
    const char *extension = strrchr(job->output, '.');
    *summary = (tlrs_export_summary){0};
    for (size_t i = 0; extension && i < sizeof known / sizeof *known; i++) {
        if (strcasecmp(extension, known[i].extension) != 0) continue;
        if (job->endian && known[i].format == PNG)
            return TLRS_FAIL(err, TLRS_EUSAGE, "{endian} does not serve a picture; drop it");
        exporter out = {
            .context = context, .job = job, .format = known[i].format, .summary = summary};
        return tlrs_pool_finish(&out.pool, tlrs_is_image(job->input) ? export_image(&out, err)
                                                                     : export_gathers(&out, err));
    }
    return TLRS_FAIL(err, TLRS_EUSAGE,
                     "%s: its format is unknown; end the name in .sgy, .su or .png", job->output);
}
