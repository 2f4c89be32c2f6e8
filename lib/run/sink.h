/* Where a job's results go: a file of gathers, an image or slices, or the caller's arrays.
 *
 * A write names its own place in the result, and the sink keeps nothing from one write to the next,
 * so pieces may come in any order. Only rank 0 has a sink, but any rank may write the values of a
 * field that has an offset. Nothing here is collective. */
#ifndef TLRS_RUN_SINK_H
#define TLRS_RUN_SINK_H

#include "io/hdf5/gathers.h"
#include "io/hdf5/image.h"
#include "io/slices.h"
#include "survey/focal_points.h"

/* With neither a path nor arrays, the results are dropped. */
typedef struct {
    const char *path;
    float *const *arrays; /* on rank 0, for each field: [item][row][value] */
} tlrs_destination;

/* A number for each gather that is known beforehand, such as the angle of a plane wave. */
typedef struct {
    const char *name, *description, *units;
    const double *values;
} tlrs_gather_label;

/* What a problem writes. Exactly one of the first three is set. Lists end with a NULL name. */
typedef struct {
    const tlrs_gather_axes *gathers;
    const tlrs_points *image;  /* An item is a segment of this grid, with a row for each point. */
    const tlrs_survey *slices; /* The one field has a slice for each frequency. */
    const tlrs_field *fields;
    const tlrs_gather_label *labels; /* may be NULL */
    /* The items of the slices are their sources. A row is then one receiver at one frequency. */
    bool by_source;
} tlrs_layout;

/* Of one item, which is a gather, a segment or a frequency. A row has `length` floats. A segment
 * that is short leaves its last row unused. */
typedef struct {
    int64_t rows, length;
} tlrs_field_shape;

tlrs_field_shape tlrs_layout_shape(const tlrs_layout *layout, int field);

/* What users count in so many first items: the points of an image, and otherwise the items. */
static inline int64_t tlrs_layout_units(const tlrs_layout *layout, int64_t items) {
    return layout->image ? tlrs_points_before(layout->image, items) : items;
}

/* The number of floats before that row in a dataset of gathers or slices. */
int64_t tlrs_layout_index(const tlrs_layout *layout, int field, int64_t item, int64_t row);

/* Reads a list of fields such as "data,residual", and sets the bit of each one that it leaves out.
 * NULL leaves out none. */
tlrs_status tlrs_layout_choose(const tlrs_layout *layout, const char *list, uint64_t *left_out,
                               tlrs_error *err);

typedef struct {
    tlrs_layout layout;
    float *const *arrays;
    tlrs_gather_writer *gathers;
    tlrs_image_writer *image;
    tlrs_slice_writer *slices;
    struct tlrs_array_sink *caller; /* See array_sink.h. It is set on every rank. */
} tlrs_sink;

/* Unless committed, a file vanishes with the pool. */
tlrs_status tlrs_sink_open(tlrs_pool *pool, const tlrs_context *context, tlrs_destination to,
                           const tlrs_layout *layout, tlrs_sink *sink, tlrs_error *err);

/* Comes before a field's first write. `magnitude` is as in tlrs_field. */
tlrs_status tlrs_sink_add(const tlrs_sink *sink, int field, double magnitude, tlrs_error *err);

/* Where an added field starts in the checkpoint's partial file, if it lies there as floats in the
 * order of tlrs_layout_index. It is 0 for a field that only tlrs_sink_write can write. */
int64_t tlrs_sink_offset(const tlrs_sink *sink, int field);

/* Writes scale * values into some rows of one item. Slices take no scale. */
tlrs_status tlrs_sink_write(const tlrs_sink *sink, int field, int64_t item, tlrs_span rows,
                            const float *values, double scale, tlrs_error *err);

tlrs_status tlrs_sink_record(const tlrs_sink *sink, const tlrs_parameter *parameters,
                             tlrs_error *err);

/* Gives a file its name. */
tlrs_status tlrs_sink_commit(const tlrs_sink *sink, tlrs_error *err);

#endif
