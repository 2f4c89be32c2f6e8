#include "io/output/write_queue.h"
#include "support/harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FILE_BYTES = 1 << 20, CAPACITY = 4096, NOTE = 1 };

static char journal_path[32];
static tlrs_journal journal;

static void remove_journal(void *path) {
    unlink(path);
}

static tlrs_write_queue *start_queue(int descriptor) {
    tlrs_write_queue *queue;
    snprintf(journal_path, sizeof journal_path, "journal-XXXXXX");
    close(mkstemp(journal_path));
    ASSERT_OK(tlrs_pool_defer(&pool, remove_journal, journal_path, &err));
    ASSERT_OK(tlrs_journal_open(&pool, journal_path, "out", 0, &journal, &err));
    ASSERT_OK(tlrs_journal_claim(&journal, &err));
    ASSERT_OK(tlrs_write_queue_start(&pool, descriptor, &journal, CAPACITY, NULL, &queue, &err));
    return queue;
}

START_TEST(pieces_of_any_size_pass_through_a_small_ring) {
    FILE *file = tmpfile();
    tlrs_write_queue *queue = start_queue(fileno(file));
    signed char *wanted = test_alloc(FILE_BYTES, 1), *found = test_alloc(FILE_BYTES, 1);
    for (int i = 0; i < FILE_BYTES; i++) wanted[i] = (signed char)(127 * test_random());
    for (int64_t end = FILE_BYTES, bytes; end > 0; end -= bytes) {
        const double chance = test_random();
        bytes = tlrs_min(end, (int64_t)(3 * CAPACITY * chance * chance * chance * chance));
        ASSERT_OK(tlrs_write_queue_put(queue, end - bytes, wanted + end - bytes, bytes, &err));
    }
    ASSERT_OK(tlrs_write_queue_finish(queue, &err));
    ck_assert_int_eq(pread(fileno(file), found, FILE_BYTES, 0), FILE_BYTES);
    ck_assert(memcmp(found, wanted, FILE_BYTES) == 0);
    fclose(file);
}
END_TEST

START_TEST(a_failed_write_is_reported_and_later_notes_do_not_count) {
    const int full = open("/dev/full", O_WRONLY), before = 1, after = 2;
    tlrs_write_queue *queue = start_queue(full);
    ASSERT_OK(tlrs_journal_append(&journal, NOTE, &before, sizeof before, &err));
    ASSERT_OK(tlrs_write_queue_seal(queue, &err));
    ASSERT_OK(tlrs_write_queue_put(queue, 0, "x", 1, &err));
    ASSERT_OK(tlrs_journal_append(&journal, NOTE, &after, sizeof after, &err));
    tlrs_write_queue_seal(queue, &err); /* may or may not know of the failure yet */
    ck_assert_int_eq(tlrs_write_queue_put(queue, 0, test_alloc(FILE_BYTES, 1), FILE_BYTES, &err),
                     TLRS_EIO);
    ck_assert_int_eq(tlrs_write_queue_finish(queue, &err), TLRS_EIO);
    ck_assert_ptr_nonnull(strstr(err.text, "No space left"));
    close(full);

    static tlrs_journal reopened;
    close(journal.descriptor);
    journal.descriptor = -1;
    ASSERT_OK(tlrs_journal_open(&pool, journal_path, "out", 0, &reopened, &err));
    const tlrs_record *first = tlrs_journal_next(&reopened, NOTE, NULL);
    ck_assert(first && first->data[0] == before && !tlrs_journal_next(&reopened, NOTE, first));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("write queue");
    TCase *cases = test_case(suite, "write queue");
    tcase_add_test(cases, pieces_of_any_size_pass_through_a_small_ring);
    tcase_add_test(cases, a_failed_write_is_reported_and_later_notes_do_not_count);
    return suite;
}
