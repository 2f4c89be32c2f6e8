#include "io/arrays/complex_array.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { PIECE_VALUES = 1 << 17 };

static const char *find_partner(const tlrs_variables *file, const char *name) {
    static const char *const pairs[][2] = {{"real", "imag"}, {"real", "imaginary"},
                                           {"Real", "Imag"}, {"Real", "Imaginary"},
                                           {"re", "im"},     {"Re", "Im"}};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        const char *word = pairs[i][0];
        for (const char *at = strstr(name, word); at; at = strstr(at + 1, word)) {
            char partner[1024];
            if (islower((unsigned char)at[strlen(word)])) continue;
            snprintf(partner, sizeof partner, "%.*s%s%s", (int)(at - name), name, pairs[i][1],
                     at + strlen(word));
            const char *found = tlrs_variables_find(file, partner);
            if (found) return found;
        }
    }
    return NULL;
}

static tlrs_status open_imaginary(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                  tlrs_complex_array *array, tlrs_error *err) {
    const tlrs_variable *real = &array->values, *imaginary = &array->imaginary;
    TLRS_TRY(tlrs_variable_open(pool, file, name, TLRS_AMPLITUDE, &array->imaginary, err));
    array->parts = TLRS_PARTS_APART;
    if (!real->is_complex && !imaginary->is_complex && real->name != imaginary->name &&
        real->reversed == imaginary->reversed &&
        memcmp(real->shape, imaginary->shape, sizeof real->shape) == 0)
        return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: %s and %s are not two real arrays of one shape; check {dataset} and "
                     "{imaginary}",
                     file->path, real->name, imaginary->name);
}

tlrs_status tlrs_complex_array_open(tlrs_pool *pool, const tlrs_variables *file, const char *name,
                                    const char *imaginary, tlrs_complex_array *array,
                                    tlrs_error *err) {
    const tlrs_variable *values = &array->values;
    *array = (tlrs_complex_array){.parts = TLRS_PARTS_JOINED};
    TLRS_TRY(tlrs_variable_open(pool, file, name, TLRS_AMPLITUDE, &array->values, err));
    array->rank = values->rank;
    if (!imaginary && !values->is_complex) imaginary = find_partner(file, values->name);
    if (imaginary) {
        TLRS_TRY(open_imaginary(pool, file, imaginary, array, err));
    } else if (!values->is_complex) {
        array->parts = TLRS_PARTS_REAL_ONLY;
        if (values->rank >= 3 && values->shape[values->reversed ? 0 : values->rank - 1] == 2) {
            array->parts = values->reversed ? TLRS_PARTS_FIRST_AXIS : TLRS_PARTS_LAST_AXIS;
            array->rank--;
        }
    }
    for (int axis = 0; axis < array->rank; axis++) {
        array->shape[axis] = values->shape[axis + (array->parts == TLRS_PARTS_FIRST_AXIS)];
        array->chunk[axis] = values->chunk[axis + (array->parts == TLRS_PARTS_FIRST_AXIS)];
    }
    return TLRS_OK;
}

static tlrs_status read_widened(const tlrs_complex_array *array, const tlrs_span *box,
                                float *values, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const int64_t count = tlrs_box_size(array->rank, box);
    tlrs_span stored[TLRS_MOST_AXES];
    double *wide;
    TLRS_ALLOC(scratch, wide, 2 * count, err);
    for (int axis = 0; axis < TLRS_MOST_AXES; axis++) stored[axis] = (tlrs_span){0, 2};
    memcpy(stored + (array->parts == TLRS_PARTS_FIRST_AXIS), box, array->rank * sizeof *box);
    TLRS_TRY(array->values.read(&array->values, stored, false, wide, err));
    if (array->parts == TLRS_PARTS_APART)
        TLRS_TRY(array->imaginary.read(&array->imaginary, stored, false, wide + count, err));
    const bool paired = array->parts == TLRS_PARTS_JOINED || array->parts == TLRS_PARTS_LAST_AXIS;
    const int64_t step = paired ? 2 : 1, to_imaginary = paired ? 1 : count;
    for (int64_t i = 0; i < count; i++) {
        values[2 * i] = (float)wide[step * i];
        values[2 * i + 1] = (float)wide[step * i + to_imaginary];
    }
    return TLRS_OK;
}

tlrs_status tlrs_complex_array_read(const tlrs_complex_array *array, const tlrs_span *box,
                                    tlrs_c32 *values, tlrs_error *err) {
    if (array->values.is_c32) return array->values.read(&array->values, box, true, values, err);
    const int64_t count = tlrs_box_size(array->rank, box);
    int axis = 0;
    while (axis + 1 < array->rank && box[axis].count == 1) axis++;
    if (count <= PIECE_VALUES || box[axis].count <= array->chunk[axis])
        return read_widened(array, box, (float *)values, err);
    const int64_t inner = count / box[axis].count, chunk = array->chunk[axis];
    const int64_t step = tlrs_max(PIECE_VALUES / inner / chunk, 1) * chunk;
    tlrs_span piece[TLRS_MOST_AXES];
    memcpy(piece, box, array->rank * sizeof *box);
    for (int64_t done = 0; done < box[axis].count; done += step) {
        piece[axis] = (tlrs_span){box[axis].first + done, tlrs_min(step, box[axis].count - done)};
        TLRS_TRY(tlrs_complex_array_read(array, piece, values + done * inner, err));
    }
    return TLRS_OK;
}
