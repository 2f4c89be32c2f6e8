#include "input_files.h"

#include "harness.h"
#include "io/hdf5/image.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void remove_file(void *path) {
    unlink(path);
}

const char *input_text(const char *text) {
    const char *folder = getenv("TMPDIR");
    char *path = tlrs_pool_format(&pool, &err, "%s/tlrseis-test-XXXXXX", folder ? folder : "/tmp");
    int file = path ? mkstemp(path) : -1;
    ck_assert_int_ge(file, 0);
    ck_assert_int_eq(write(file, text, strlen(text)), strlen(text));
    close(file);
    ASSERT_OK(tlrs_pool_defer(&pool, remove_file, path, &err));
    return path;
}

const char *input_gather(const tlrs_stations *traces, double dt, double start_time,
                         int64_t sample_count, const float *samples, const float *traveltime) {
    const char *path = input_text("");
    tlrs_gather_axes axes = {{1, (double[3]){0}}, *traces, dt, start_time, sample_count};
    tlrs_field fields[] = {{.name = "data", .description = "", .kind = TLRS_FIELD_TRACES},
                           {.name = "traveltime", .description = "", .kind = TLRS_FIELD_PER_TRACE}};
    tlrs_gather_writer *writer;
    ASSERT_OK(tlrs_gather_writer_create(&pool, &context, path, &axes, &writer, &err));
    for (int i = 0; i < (traveltime ? 2 : 1); i++) {
        ASSERT_OK(tlrs_gather_writer_add(writer, &fields[i], &err));
        ASSERT_OK(tlrs_gather_writer_write(writer, fields[i].name, 0, (tlrs_span){0, traces->count},
                                           i ? traveltime : samples, 1, &err));
    }
    ASSERT_OK(tlrs_gather_writer_commit(writer, &err));
    return path;
}

const char *input_model(const tlrs_grid *grid, double (*velocity)(const double xyz[3])) {
    const char *path = input_text("");
    float *column = test_alloc(grid->count[2], sizeof *column);
    tlrs_image_writer *writer;
    ASSERT_OK(tlrs_image_writer_create(&pool, &context, path, grid, &writer, &err));
    ASSERT_OK(tlrs_image_writer_add(writer, "data", "velocity", "m/s", &err));
    for (int64_t i = 0; i < grid->count[0] * grid->count[1]; i++) {
        for (int64_t k = 0; k < grid->count[2]; k++) {
            double xyz[3];
            tlrs_grid_point(grid, i * grid->count[2] + k, xyz);
            column[k] = (float)velocity(xyz);
        }
        ASSERT_OK(tlrs_image_writer_column(writer, "data", i, column, &err));
    }
    ASSERT_OK(tlrs_image_writer_commit(writer, &err));
    return path;
}
