/* What the readers are asked to fetch arrives in the system's cache. */
#include "io/hdf5/array.h"
#include "io/hdf5/gathers.h"
#include "io/slices.h"
#include "support/harness.h"
#include "support/input_files.h"
#include "support/layouts.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROWS = 6, COLUMNS = 1 << 16, MOST_MILLISECONDS = 20000 };

static int64_t offset_of(const char *path, const char *dataset) {
    tlrs_h5 *file;
    tlrs_h5_array array;
    ASSERT_OK(tlrs_h5_open(&pool, path, &file, &err));
    ASSERT_OK(tlrs_h5_array_open(&pool, file, dataset, &array, &err));
    return tlrs_h5_array_offset(&array);
}

static bool is_cached(const char *path, int64_t byte) {
    const int file = open(path, O_RDONLY);
    const int64_t page = sysconf(_SC_PAGESIZE);
    void *mapped = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, byte / page * page);
    unsigned char cached = 0;
    ck_assert_int_eq(mincore(mapped, 1, &cached), 0);
    munmap(mapped, 1);
    close(file);
    return cached & 1;
}

static bool arrives(const char *path, int64_t byte) {
    for (int waited = 0; waited < MOST_MILLISECONDS && !is_cached(path, byte); waited++)
        usleep(1000);
    return is_cached(path, byte);
}

/* Nothing can be shown on a file system that lives in memory, so there the suite is skipped. */
static void evict(const char *path, int64_t byte) {
    const int file = open(path, O_RDONLY);
    fsync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    close(file);
    if (is_cached(path, byte)) test_skip("the temporary folder's files stay in the cache");
}

START_TEST(the_named_slice_is_fetched) {
    const tlrs_survey survey = {
        {0.004, 8, 4},    layout_grid(ROWS, 1, 1, 0), layout_grid(COLUMNS, 1, 1, 0), NULL, 2,
        (int64_t[]){1, 3}};
    const int64_t bytes = ROWS * COLUMNS * (int64_t)sizeof(tlrs_c32);
    const char *path = input_text("");
    tlrs_slice_writer *writer;
    tlrs_slice_reader *reader;
    ASSERT_OK(tlrs_slice_writer_create(&pool, &context, path, &survey, &writer, &err));
    for (int64_t i = 0; i < 2; i++)
        ASSERT_OK(
            tlrs_slice_writer_write(writer, i, (tlrs_span){0, ROWS}, test_alloc(bytes, 1), &err));
    ASSERT_OK(tlrs_slice_writer_commit(writer, &err));
    ASSERT_OK(tlrs_slice_reader_open(&pool, &context, (tlrs_names){1, &path}, &reader, &err));
    const int64_t second = offset_of(path, "/slices") + bytes;
    evict(path, second);
    tlrs_slice_reader_prefetch(reader, 1);
    ck_assert(arrives(path, second) && arrives(path, second + bytes - 1));
    ck_assert(!is_cached(path, second - bytes / 2));
}
END_TEST

START_TEST(the_listed_gathers_are_fetched) {
    const tlrs_stations traces = layout_grid(ROWS, 1, 1, 0);
    const int64_t bytes = ROWS * COLUMNS * (int64_t)sizeof(float);
    const char *paths[2];
    tlrs_gather_reader *reader;
    for (int i = 0; i < 2; i++)
        paths[i] = input_gather(&traces, 0.004, 0, COLUMNS, test_alloc(bytes, 1), NULL);
    ASSERT_OK(tlrs_gather_reader_open(&pool, (tlrs_names){2, paths}, &reader, &err));
    const int64_t last = offset_of(paths[0], "/data") + bytes - 1;
    for (int i = 0; i < 2; i++) evict(paths[i], last);
    tlrs_gather_reader_prefetch(reader, (int64_t[]){0, 1}, (tlrs_span){1, 1});
    ck_assert(arrives(paths[1], last));
    ck_assert(!is_cached(paths[0], last));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("read ahead");
    TCase *tests = test_case(suite, "readers");
    tcase_add_test(tests, the_named_slice_is_fetched);
    tcase_add_test(tests, the_listed_gathers_are_fetched);
    return suite;
}
