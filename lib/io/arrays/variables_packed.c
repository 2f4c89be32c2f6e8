#include "io/arrays/variables.h"

#include <string.h>

enum { WINDOW_BYTES = 8192, BLOCK_VALUES = WINDOW_BYTES / 16 };

typedef struct {
    const tlrs_packed_values *packed;
    const tlrs_variable *variable;
    tlrs_span held; /* the bytes of the file in `window`, which serves many short runs */
    char window[WINDOW_BYTES];
} cursor;

/* Points at `count` values, at most BLOCK_VALUES, from value `first` on. */
static tlrs_status fetch(cursor *in, int64_t first, int64_t count, const char **bytes,
                         tlrs_error *err) {
    const tlrs_plain_file *file = in->packed->file;
    const int64_t size = in->variable->value_bytes, start = in->variable->offset + first * size;
    if (in->packed->memory) {
        *bytes = in->packed->memory + first * size;
        return TLRS_OK;
    }
    if (start < in->held.first || start + count * size > in->held.first + in->held.count) {
        in->held = (tlrs_span){start, tlrs_min(WINDOW_BYTES, file->size - start)};
        TLRS_TRY(tlrs_plain_file_read(file, start, in->held.count, in->window, err));
    }
    *bytes = in->window + (start - in->held.first);
    return TLRS_OK;
}

static void join_parts(const tlrs_packed_values *packed, int64_t first, int64_t count,
                       double *values) {
    double parts[2][BLOCK_VALUES];
    const int64_t start = first * packed->format.bytes;
    tlrs_decode_numbers(packed->format, packed->memory + start, count, parts[0]);
    tlrs_decode_numbers(packed->format, packed->imaginary + start, count, parts[1]);
    for (int64_t i = 0; i < 2 * count; i++) values[i] = parts[i % 2][i / 2];
}

static tlrs_status read_run(cursor *in, tlrs_span run, bool as_c32, char **out, tlrs_error *err) {
    const tlrs_packed_values *packed = in->packed;
    const int parts = in->variable->is_complex ? 2 : 1;
    const int64_t size = (int64_t)(as_c32 ? sizeof(tlrs_c32) : parts * sizeof(double));
    char *values = *out;
    *out += run.count * size;
    if (as_c32 && !packed->memory && run.count > BLOCK_VALUES)
        return tlrs_plain_file_read(packed->file, in->variable->offset + run.first * size,
                                    run.count * size, values, err);
    for (int64_t done = 0; done < run.count; done += BLOCK_VALUES) {
        const int64_t count = tlrs_min(BLOCK_VALUES, run.count - done);
        void *block = values + done * size;
        const char *bytes;
        if (packed->imaginary) {
            join_parts(packed, run.first + done, count, block);
            continue;
        }
        TLRS_TRY(fetch(in, run.first + done, count, &bytes, err));
        if (as_c32)
            memcpy(block, bytes, (size_t)(count * size));
        else
            tlrs_decode_numbers(packed->format, bytes, parts * count, block);
    }
    return TLRS_OK;
}

tlrs_status tlrs_packed_read(const tlrs_variable *variable, const tlrs_span *box, bool as_c32,
                             void *values, tlrs_error *err) {
    cursor in = {.packed = variable->state, .variable = variable};
    int outer = variable->rank; /* the axes from here on make one run */
    int64_t length = 1;
    while (outer > 0) {
        length *= box[--outer].count;
        if (box[outer].count != variable->shape[outer]) break;
    }
    char *out = values;
    for (int64_t run = 0; run < tlrs_box_size(outer, box); run++) {
        int64_t first = 0, stride = 1, rest = run;
        for (int axis = variable->rank - 1; axis >= 0; stride *= variable->shape[axis--]) {
            first += stride * (box[axis].first + (axis < outer ? rest % box[axis].count : 0));
            if (axis < outer) rest /= box[axis].count;
        }
        TLRS_TRY(read_run(&in, (tlrs_span){first, length}, as_c32, &out, err));
    }
    return TLRS_OK;
}
