/* The readers and writers of slices, gathers and images, and outputs that appear only whole. */
#include "io/hdf5/array.h"
#include "io/hdf5/gathers.h"
#include "io/hdf5/image.h"
#include "io/slices.h"
#include "support/harness.h"
#include "support/input_files.h"

#include <complex.h>
#include <string.h>
#include <sys/stat.h>

/* Wide enough for several strips, and for gaps between columns that are skipped. */
enum { SOURCES = 830, RECEIVERS = 1300, BINS = 2 };

static tlrs_stations line(int64_t count, double first, double step) {
    tlrs_stations stations = {count, test_alloc(3 * count, sizeof(double))};
    for (int64_t i = 0; i < count; i++) stations.xyz[3 * i] = first + step * (double)i;
    return stations;
}

static tlrs_c32 value_at(int64_t bin, int64_t source, int64_t receiver) {
    return (float)(source + 1000 * bin) + I * (float)receiver;
}

static int64_t file_size(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 ? about.st_size : -1;
}

START_TEST(an_output_appears_only_when_committed) {
    const char *path = input_text("older");
    tlrs_pool attempt = {0};
    tlrs_staged_file *file;
    ASSERT_OK(tlrs_staged_file_begin(&attempt, path, &file, &err));
    const char *temporary = tlrs_pool_format(&pool, &err, "%s", file->temporary);
    ck_assert_int_eq(file_size(temporary), 0);
    tlrs_pool_release(&attempt);
    ck_assert(file_size(temporary) == -1 && file_size(path) == 5);

    ASSERT_OK(tlrs_staged_file_begin(&attempt, path, &file, &err));
    tlrs_staged_files_abandon();
    ck_assert(file_size(file->temporary) == -1 && file_size(path) == 5);
    ck_assert_int_eq(tlrs_staged_file_begin(&attempt, path, &file, &err), TLRS_EUSAGE);
    tlrs_pool_release(&attempt);

    ASSERT_OK(tlrs_staged_file_begin(&pool, path, &file, &err));
    ASSERT_OK(tlrs_staged_file_commit(file, &err));
    ck_assert_int_eq(file_size(path), 0);
    ck_assert_int_eq(tlrs_staged_file_begin(&pool, ".", &file, &err), TLRS_EIO);
}
END_TEST

START_TEST(a_name_is_cut_only_if_it_is_no_file) {
    const char *path = input_text("");
    tlrs_input_name name;
    ASSERT_OK(
        tlrs_input_name_parse(&pool, tlrs_pool_format(&pool, &err, "%s:/a:/b", path), &name, &err));
    ck_assert_str_eq(name.path, path);
    ck_assert_str_eq(name.dataset, "/a:/b");
    ASSERT_OK(tlrs_input_name_parse(&pool, path, &name, &err));
    ck_assert_ptr_null(name.dataset);
}
END_TEST

static const char *write_slices(void) {
    const tlrs_survey survey = {{0.004, 8, 4}, line(SOURCES, 0, 10), line(RECEIVERS, 0, 5), NULL,
                                BINS,          (int64_t[]){1, 3}};
    const char *path = input_text("");
    tlrs_slice_writer *writer;
    tlrs_c32 row[RECEIVERS];
    ASSERT_OK(tlrs_slice_writer_create(&pool, &context, path, &survey, &writer, &err));
    for (int64_t i = BINS * SOURCES - 1; i >= 0; i--) {
        for (int64_t r = 0; r < RECEIVERS; r++) row[r] = value_at(i % BINS, i / BINS, r);
        ASSERT_OK(tlrs_slice_writer_write(writer, i % BINS, (tlrs_span){i / BINS, 1}, row, &err));
    }
    ASSERT_OK(tlrs_slice_writer_commit(writer, &err));
    return path;
}

/* The same slices as complex128, with the axes in the order `axes`. */
static const char *write_foreign_slices(const char *axes) {
    const int f = (int)(strchr(axes, 'f') - axes), s = (int)(strchr(axes, 's') - axes),
              r = 3 - f - s;
    const char *path = input_text("");
    int64_t shape[3];
    shape[f] = BINS, shape[s] = SOURCES, shape[r] = RECEIVERS;
    tlrs_c64 *values = test_alloc(BINS * SOURCES * RECEIVERS, sizeof *values);
    for (int64_t i = 0; i < BINS * SOURCES * RECEIVERS; i++) {
        const int64_t at[] = {i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
        values[i] = value_at(at[f], at[s], at[r]);
    }
    tlrs_h5 *file;
    ASSERT_OK(tlrs_h5_create(&pool, &context, path, &file, &err));
    const hid_t type = tlrs_h5_complex_type(&pool, H5T_NATIVE_DOUBLE, "real", "imag");
    ASSERT_OK(tlrs_h5_write(file, "R", type, 3, shape, values, &err));
    ASSERT_OK(tlrs_h5_commit(file, &err));
    return path;
}

static const char *const orders[] = {NULL, "fsr", "frs", "srf", "rsf"};

START_TEST(large_slices_and_their_columns_read_back) {
    const char *path = _i ? write_foreign_slices(orders[_i]) : write_slices();
    const tlrs_slice_dialect foreign = {.axes = orders[_i],
                                        .dt = 0.004,
                                        .nfft = 8,
                                        .sources = "x=1:830:1",
                                        .receivers = "x=1:1300:1"};
    const int64_t receivers[] = {1299, 3, 700, 3, 4}, count = 5;
    tlrs_context tight = context;
    tight.memory_limit = _i == 4; /* too little to cache the interleaved frequencies */
    tlrs_c32 *slice = test_alloc(SOURCES * RECEIVERS, sizeof *slice);
    tlrs_slice_reader *reader;
    ASSERT_OK(tlrs_slice_reader_open_as(&pool, &tight, (tlrs_names){1, &path},
                                        _i ? &foreign : &(tlrs_slice_dialect){0}, &reader, &err));
    int64_t wrong = 0;
    for (int64_t bin = BINS - 1; bin >= 0; bin--) {
        ASSERT_OK(tlrs_slice_reader_read(reader, bin, slice, &err));
        for (int64_t i = 0; i < SOURCES * RECEIVERS; i++)
            wrong += slice[i] != value_at(bin, i / RECEIVERS, i % RECEIVERS);
        ASSERT_OK(tlrs_slice_reader_read_columns(reader, bin, receivers, count, slice, &err));
        for (int64_t i = 0; i < SOURCES * count; i++)
            wrong += slice[i] != value_at(bin, i / count, receivers[i % count]);
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(gathers_of_several_files_follow_the_first_order) {
    const tlrs_stations rising = line(2, 0, 10), falling = line(2, 10, -10);
    const float samples[] = {1, 2, 3, 4, 5, 6}, times[] = {0.25F, 0.5F};
    const char *paths[] = {input_gather(&rising, 0.004, -0.001, 3, samples, NULL),
                           input_gather(&falling, 0.004, -0.001, 3, samples, times),
                           input_gather(&rising, 0.002, -0.001, 3, samples, NULL)};
    tlrs_gather_reader *reader;
    tlrs_file_kind kind;
    float read[6];
    double scale, traveltime[2];
    bool found;
    ASSERT_OK(tlrs_file_kind_of(paths[0], &kind, &err));
    ck_assert_int_eq(kind, TLRS_FILE_GATHERS);
    ASSERT_OK(tlrs_gather_reader_open(&pool, (tlrs_names){2, paths}, &reader, &err));
    ck_assert_double_eq(tlrs_gather_reader_axes(reader)->start_time, -0.001);
    ASSERT_OK(tlrs_gather_reader_read(reader, 1, read, &scale, &err));
    ck_assert(scale == 8 && read[0] == 0.5F && read[5] == 0.375F);
    ASSERT_OK(tlrs_gather_reader_traveltime(reader, 1, traveltime, &found, &err));
    ck_assert(found && traveltime[0] == 0.5 && traveltime[1] == 0.25);
    ASSERT_OK(tlrs_gather_reader_traveltime(reader, 0, traveltime, &found, &err));
    ck_assert(!found);
    ck_assert_int_eq(tlrs_gather_reader_open(&pool, (tlrs_names){3, paths}, &reader, &err),
                     TLRS_EDATA);
}
END_TEST

START_TEST(a_field_keeps_any_magnitude_but_no_infinity) {
    const tlrs_gather_axes axes = {line(1, 0, 0), line(1, 0, 0), 0.004, 0, 2};
    const tlrs_field fields[] = {
        {.name = "data"},
        {.name = "huge", .kind = TLRS_FIELD_TWO_SIDED, .length = 3, .magnitude = 0x1p200}};
    const char *path = input_text(""), *name = tlrs_pool_format(&pool, &err, "%s:/huge", path);
    float values[] = {0.5F, -0.25F, 0};
    const tlrs_span row = {0, 1};
    tlrs_gather_writer *writer;
    tlrs_gather_reader *reader;
    double scale;
    ASSERT_OK(tlrs_gather_writer_create(&pool, &context, path, &axes, &writer, &err));
    for (int i = 0; i < 2; i++) ASSERT_OK(tlrs_gather_writer_add(writer, &fields[i], &err));
    ck_assert_int_eq(tlrs_gather_writer_write(writer, "data", 0, row, values, 0x1p200, &err),
                     TLRS_ENUMERIC);
    ASSERT_OK(tlrs_gather_writer_write(writer, "huge", 0, row, values, 0x1p200, &err));
    ASSERT_OK(tlrs_gather_writer_commit(writer, &err));
    ASSERT_OK(tlrs_gather_reader_open(&pool, (tlrs_names){1, &name}, &reader, &err));
    ck_assert_double_eq(tlrs_gather_reader_axes(reader)->start_time, -0.004);
    ASSERT_OK(tlrs_gather_reader_read(reader, 0, values, &scale, &err));
    ck_assert(scale == 0x1p200 && values[1] == -0.25F);
}
END_TEST

START_TEST(scattered_points_of_an_image_read_back_on_rising_axes) {
    const char *path = input_text("");
    tlrs_grid grid;
    tlrs_image_writer *writer;
    tlrs_image image;
    int64_t points[24];
    double values[24], xyz[3];
    ASSERT_OK(tlrs_grid_parse(&pool, "--grid", "0:1:1,20:0:-10,100:400:100", &grid, &err));
    for (int i = 0; i < 24; i++) {
        tlrs_grid_point(&grid, points[i] = 7 * i % 24, xyz);
        values[i] = xyz[0] + xyz[1] + xyz[2];
    }
    ASSERT_OK(tlrs_image_writer_create(&pool, &context, path, &grid, &writer, &err));
    ASSERT_OK(tlrs_image_writer_add(writer, "data", "sums", NULL, &err));
    ASSERT_OK(tlrs_image_writer_write(writer, "data", points, values, 5, &err));
    ASSERT_OK(tlrs_image_writer_write(writer, "data", points + 5, values + 5, 19, &err));
    ASSERT_OK(tlrs_image_writer_commit(writer, &err));
    ASSERT_OK(tlrs_velocity_model_read(&pool, path, &image, &err));
    ck_assert_double_eq(image.grid.axis[1][0], 0);
    for (int i = 0; i < 24; i++) {
        tlrs_grid_point(&image.grid, i, xyz);
        ck_assert_double_eq(image.values[i], xyz[0] + xyz[1] + xyz[2]);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("files");
    TCase *tests = test_case(suite, "layouts");
    tcase_add_test(tests, an_output_appears_only_when_committed);
    tcase_add_test(tests, a_name_is_cut_only_if_it_is_no_file);
    tcase_add_loop_test(tests, large_slices_and_their_columns_read_back, 0,
                        sizeof orders / sizeof *orders);
    tcase_add_test(tests, gathers_of_several_files_follow_the_first_order);
    tcase_add_test(tests, a_field_keeps_any_magnitude_but_no_infinity);
    tcase_add_test(tests, scattered_points_of_an_image_read_back_on_rising_axes);
    return suite;
}
