#include "run/sink.h"

#include "run/array_sink.h"

#include <stdio.h>
#include <string.h>

tlrs_field_shape tlrs_layout_shape(const tlrs_layout *layout, int field) {
    if (layout->image) return (tlrs_field_shape){tlrs_segment_length(layout->image, 0), 1};
    if (layout->by_source)
        return (tlrs_field_shape){layout->slices->bin_count * layout->slices->receivers.count, 2};
    if (layout->slices)
        return (tlrs_field_shape){layout->slices->sources.count,
                                  2 * layout->slices->receivers.count};
    const int64_t traces = layout->gathers->traces.count, length = layout->fields[field].length;
    const tlrs_field_shape shapes[] = {
        [TLRS_FIELD_TRACES] = {traces, layout->gathers->sample_count},
        [TLRS_FIELD_TWO_SIDED] = {traces, length},
        [TLRS_FIELD_PER_TRACE] = {traces, 1},
        [TLRS_FIELD_HISTORY] = {length, 1}};
    return shapes[layout->fields[field].kind];
}

int64_t tlrs_layout_index(const tlrs_layout *layout, int field, int64_t item, int64_t row) {
    const tlrs_field_shape shape = tlrs_layout_shape(layout, field);
    if (!layout->by_source) return (item * shape.rows + row) * shape.length;
    const int64_t sources = layout->slices->sources.count,
                  receivers = layout->slices->receivers.count;
    return ((row / receivers * sources + item) * receivers + row % receivers) * shape.length;
}

static tlrs_status refuse_field(const tlrs_layout *layout, const char *name, size_t length,
                                tlrs_error *err) {
    char known[256] = "";
    for (const tlrs_field *field = layout->fields; field->name; field++)
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", *known ? "," : "",
                 field->name);
    return TLRS_FAIL(err, TLRS_EUSAGE, "{fields}: this output has no field '%.*s'; choose from %s",
                     (int)tlrs_min((int64_t)length, 60), name, known);
}

tlrs_status tlrs_layout_choose(const tlrs_layout *layout, const char *list, uint64_t *left_out,
                               tlrs_error *err) {
    static const char between[] = ", \t/"; /* A name may be written as a dataset's is, "/data". */
    *left_out = 0;
    if (!list || !layout->fields) return TLRS_OK;
    *left_out = UINT64_MAX;
    list += strspn(list, between);
    do {
        const size_t length = strcspn(list, between);
        const tlrs_field *field = layout->fields;
        while (field->name &&
               (strlen(field->name) != length || strncmp(field->name, list, length) != 0))
            field++;
        if (!field->name) return refuse_field(layout, list, length, err);
        *left_out &= ~((uint64_t)1 << (field - layout->fields));
        list += length + strspn(list + length, between);
    } while (*list);
    return TLRS_OK;
}

tlrs_status tlrs_sink_open(tlrs_pool *pool, const tlrs_context *context, tlrs_destination to,
                           const tlrs_layout *layout, tlrs_sink *sink, tlrs_error *err) {
    *sink = (tlrs_sink){.layout = *layout, .arrays = to.arrays};
    if (!to.path) return TLRS_OK;
    if (layout->image)
        return tlrs_image_writer_create(pool, context, to.path, &layout->image->grid, &sink->image,
                                        err);
    if (layout->slices)
        return tlrs_slice_writer_create(pool, context, to.path, layout->slices, &sink->slices, err);
    TLRS_TRY(
        tlrs_gather_writer_create(pool, context, to.path, layout->gathers, &sink->gathers, err));
    for (const tlrs_gather_label *label = layout->labels; label && label->name; label++)
        TLRS_TRY(tlrs_gather_writer_label(sink->gathers, label->name, label->description,
                                          label->units, label->values, err));
    return TLRS_OK;
}

tlrs_status tlrs_sink_add(const tlrs_sink *sink, int field, double magnitude, tlrs_error *err) {
    if (!sink->image && !sink->gathers) return TLRS_OK;
    tlrs_field added = sink->layout.fields[field];
    added.magnitude = magnitude;
    return sink->image
               ? tlrs_image_writer_add(sink->image, added.name, added.description, added.units, err)
               : tlrs_gather_writer_add(sink->gathers, &added, err);
}

int64_t tlrs_sink_offset(const tlrs_sink *sink, int field) {
    if (sink->slices) return tlrs_slice_writer_offset(sink->slices);
    return sink->gathers ? tlrs_gather_writer_offset(sink->gathers, sink->layout.fields[field].name)
                         : 0;
}

static tlrs_status write_segment(const tlrs_sink *sink, const char *name, int64_t segment,
                                 tlrs_span rows, const float *values, double scale,
                                 tlrs_error *err) {
    const tlrs_span whole = tlrs_segment_indices(sink->layout.image, segment);
    const int64_t count = tlrs_min(rows.count, whole.count - rows.first);
    int64_t indices[TLRS_LONGEST_SEGMENT];
    double scaled[TLRS_LONGEST_SEGMENT];
    for (int64_t i = 0; i < count; i++) {
        indices[i] = whole.first + rows.first + i;
        scaled[i] = scale * values[i];
    }
    return tlrs_image_writer_write(sink->image, name, indices, scaled, count, err);
}

tlrs_status tlrs_sink_write(const tlrs_sink *sink, int field, int64_t item, tlrs_span rows,
                            const float *values, double scale, tlrs_error *err) {
    const char *name = sink->layout.fields[field].name;
    if (sink->gathers)
        return tlrs_gather_writer_write(sink->gathers, name, item, rows, values, scale, err);
    if (sink->slices && sink->layout.by_source) {
        const int64_t receivers = sink->layout.slices->receivers.count;
        return tlrs_slice_writer_write_part(
            sink->slices, rows.first / receivers, (tlrs_span){item, 1},
            (tlrs_span){rows.first % receivers, rows.count}, (const tlrs_c32 *)values, err);
    }
    if (sink->slices)
        return tlrs_slice_writer_write(sink->slices, item, rows, (const tlrs_c32 *)values, err);
    if (sink->image) return write_segment(sink, name, item, rows, values, scale, err);
    const tlrs_field_shape shape = tlrs_layout_shape(&sink->layout, field);
    for (int64_t i = 0; sink->arrays && i < rows.count * shape.length; i++)
        sink->arrays[field][(item * shape.rows + rows.first) * shape.length + i] =
            (float)(scale * values[i]);
    return TLRS_OK;
}

tlrs_status tlrs_sink_record(const tlrs_sink *sink, const tlrs_parameter *parameters,
                             tlrs_error *err) {
    if (sink->caller) return tlrs_array_sink_record(sink->caller, parameters, err);
    if (sink->gathers) return tlrs_gather_writer_record(sink->gathers, parameters, err);
    if (sink->slices) return tlrs_slice_writer_record(sink->slices, parameters, err);
    return sink->image ? tlrs_image_writer_record(sink->image, parameters, err) : TLRS_OK;
}

tlrs_status tlrs_sink_commit(const tlrs_sink *sink, tlrs_error *err) {
    if (sink->gathers) return tlrs_gather_writer_commit(sink->gathers, err);
    if (sink->slices) return tlrs_slice_writer_commit(sink->slices, err);
    return sink->image ? tlrs_image_writer_commit(sink->image, err) : TLRS_OK;
}
