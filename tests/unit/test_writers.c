#include "io/output/writers.h"
#include "support/devices.h"
#include "support/harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The runs cover a few huge pages, and no end of one is on a page. */
enum { RUNS = 3, RUN_FLOATS = 700001, FLOATS = RUNS * RUN_FLOATS, RUN_BYTES = 4 * RUN_FLOATS };
enum { OFFSET = 1003, GAP = 20, FILE_BYTES = OFFSET + RUNS * (RUN_BYTES + GAP) };

static tlrs_file_key key;

static void remove_file(void *path) {
    unlink(path);
}

static int make_file(const char *folder) {
    key = (tlrs_file_key){.output = "out.h5", .token = 0x0123456789abcdef};
    snprintf(key.path, sizeof key.path, "%s/writers-XXXXXX", folder);
    const int descriptor = mkstemp(key.path);
    ASSERT_OK(tlrs_pool_defer(&pool, remove_file, key.path, &err));
    ck_assert_int_eq(write(descriptor, &key.token, sizeof key.token), sizeof key.token);
    ck_assert_int_eq(ftruncate(descriptor, FILE_BYTES), 0);
    return descriptor;
}

static tlrs_writers *start_writers(void) {
    tlrs_writers *writers;
    ASSERT_OK(tlrs_writers_make(&pool, &writers, &err));
    ck_assert_int_gt(tlrs_writers_open(writers, &key, 3), 0);
    return writers;
}

static tlrs_writers_state finish(tlrs_writers *writers) {
    while (tlrs_writers_wait(writers)) continue;
    return tlrs_writers_look(writers, &err);
}

/* The file is on a disk or in memory, the runs touch or not, and the writes split floats. */
START_TEST(every_byte_reaches_its_place_and_no_other_changes) {
    const int descriptor = make_file(_i & 1 ? "/dev/shm" : ".");
    tlrs_writers *writers = start_writers();
    const tlrs_runs runs = {
        "data", OFFSET, RUN_BYTES, RUN_BYTES + (_i & 2 ? GAP : 0), {1, -3, 0.1}};
    const float *values = test_random_floats(FLOATS);
    const int64_t cuts[] = {0, 1, 2, 4099, 7000002, 4L * FLOATS - 1, 4L * FLOATS};
    for (int i = 0; i < 6; i++)
        tlrs_writers_put(writers, &runs, (tlrs_span){cuts[i], cuts[i + 1] - cuts[i]},
                         values + cuts[i] / 4);
    ck_assert(finish(writers).unsynced);
    tlrs_writers_sync(writers);
    const tlrs_writers_state state = finish(writers);
    ck_assert(state.status == TLRS_OK && !state.unsynced);

    char *wanted = test_alloc(FILE_BYTES, 1), *found = test_alloc(FILE_BYTES, 1);
    memcpy(wanted, &key.token, sizeof key.token);
    for (int64_t i = 0; i < FLOATS; i++)
        memcpy(wanted + OFFSET + i / RUN_FLOATS * runs.stride + i % RUN_FLOATS * 4,
               &(float){(float)(runs.scales[i / RUN_FLOATS] * values[i])}, 4);
    ck_assert_int_eq(pread(descriptor, found, FILE_BYTES, 0), FILE_BYTES);
    ck_assert(memcmp(found, wanted, FILE_BYTES) == 0);
    close(descriptor);
}
END_TEST

START_TEST(a_value_that_overflows_is_refused) {
    close(make_file("."));
    tlrs_writers *writers = start_writers();
    tlrs_writers_put(writers, &(tlrs_runs){"data", OFFSET, 8, 8, {1e30}}, (tlrs_span){0, 8},
                     (float[]){1, 1e10F});
    ck_assert_int_eq(finish(writers).status, TLRS_ENUMERIC);
    ck_assert_ptr_nonnull(strstr(err.text, "out.h5: /data would hold NaN or Inf"));
}
END_TEST

START_TEST(another_file_of_that_name_is_not_opened) {
    tlrs_writers *writers;
    close(make_file("."));
    key.token++;
    ASSERT_OK(tlrs_writers_make(&pool, &writers, &err));
    ck_assert_int_eq(tlrs_writers_open(writers, &key, 1), 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("writers");
    TCase *cases = test_case(suite, "writers");
    tcase_add_loop_test(cases, every_byte_reaches_its_place_and_no_other_changes, 0, 4);
    tcase_add_test(cases, a_value_that_overflows_is_refused);
    tcase_add_test(cases, another_file_of_that_name_is_not_opened);
    return suite;
}
