/* The inbox, the outbox and their chores, on the chosen device and on any number of ranks. */
#include "backend/idle_tasks.h"
#include "run/inbox.h"
#include "run/outbox.h"
#include "support/devices.h"
#include "support/harness.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SAMPLES = 5, TRACES = 7, GATHER = TRACES * SAMPLES, WIDTH = 9 };

static float value_of(int64_t gather, int64_t trace, int64_t sample) {
    return (float)(1 + gather * GATHER + trace * SAMPLES + sample);
}

static float *device_floats(tlrs_device *device, int64_t count) {
    return test_upload(device, test_random_floats(count), count, sizeof(float));
}

static int steps_left;

static bool is_busy(tlrs_device *device) {
    (void)device;
    return --steps_left > 0;
}

static void do_chores(tlrs_device *device, int steps) {
    steps_left = steps;
    tlrs_chores_run(device, is_busy);
}

static tlrs_chore_state count_step(void *steps) {
    return ++*(int *)steps < 3 ? TLRS_CHORE_ADVANCED : TLRS_CHORE_IDLE;
}

START_TEST(a_wait_does_chores_until_their_pool_is_released) {
    tlrs_device *device = test_device();
    const int64_t bytes = device->is_gpu ? 1 << 29 : 1;
    void *block = device->ops->allocate(device, &pool, bytes, false, &err);
    int steps[2] = {0};
    tlrs_pool own = {0};
    ASSERT_OK(tlrs_chore_add(&own, device, (tlrs_chore){count_step, &steps[0], true}, &err));
    ASSERT_OK(tlrs_chore_add(&pool, device, (tlrs_chore){count_step, &steps[1], true}, &err));
    tlrs_pool_release(&own);
    for (int i = 0; i < 200; i++) device->ops->zero(device, block, bytes);
    device->ops->wait(device);
    ck_assert(steps[0] == 0 && steps[1] > 0);
    tlrs_pool_release(&pool);
}

typedef struct {
    int64_t calls, faulty;
} source;

static tlrs_status fill(const tlrs_order *order, int64_t piece, float *values, tlrs_error *why) {
    source *from = order->state;
    from->calls++;
    ck_assert((piece < 0) == !values);
    if (order->batch.first + piece == from->faulty) return TLRS_FAIL(why, TLRS_EDATA, "faulty");
    for (int i = 0; values && i < GATHER; i++)
        values[i] = value_of(order->batch.first + piece, i / SAMPLES, i % SAMPLES);
    return TLRS_OK;
}

static void check_take(tlrs_device *device, tlrs_inbox *inbox, const tlrs_order *order) {
    float *block = device_floats(device, GATHER * WIDTH);
    ASSERT_OK(tlrs_inbox_take_columns(inbox, order, (tlrs_time_shape){SAMPLES, TRACES, WIDTH},
                                      block, &err));
    block = test_download(device, block, GATHER * WIDTH, sizeof *block);
    for (int i = 0; i < GATHER * WIDTH; i++)
        ck_assert_float_eq(block[i], i % WIDTH < order->pieces
                                         ? value_of(order->batch.first + i % WIDTH,
                                                    i / WIDTH % TRACES, i / WIDTH / TRACES)
                                         : 0);
}

/* The room holds _i pieces. */
START_TEST(an_inbox_reads_ahead_as_far_as_it_has_room) {
    tlrs_device *device = test_device();
    tlrs_inbox *inbox;
    source from = {.faulty = 41};
    tlrs_order order = {fill, &from, {10, 4}, 4, GATHER, 2};
    const tlrs_inbox_plan plan = {device, device_floats(device, _i * GATHER), _i * GATHER, GATHER,
                                  true};
    ASSERT_OK(tlrs_inbox_make(&pool, &plan, &inbox, &err));
    tlrs_inbox_expect(inbox, &order);
    do_chores(device, 100);
    ck_assert_int_eq(from.calls, 2 + tlrs_min(_i, 4));
    check_take(device, inbox, &order);
    ck_assert_int_eq(from.calls, 2 + 4);

    tlrs_inbox_expect(inbox, &order);
    do_chores(device, 3);
    order.batch.first = 20;
    check_take(device, inbox, &order);

    order.batch.first = 40;
    tlrs_inbox_expect(inbox, &order);
    do_chores(device, 100);
    float *block = device_floats(device, 4 * GATHER);
    ck_assert_int_eq(tlrs_inbox_take(inbox, &order, block, &err), TLRS_EDATA);
    ck_assert_str_eq(err.text, "faulty");
    order.batch.first = 50;
    ASSERT_OK(tlrs_inbox_take(inbox, &order, block, &err));
    block = test_download(device, block, 4 * GATHER, sizeof *block);
    for (int i = 0; i < 4 * GATHER; i++) ck_assert_float_eq(block[i], value_of(50, 0, i));
}

enum { PARCELS = 6, COLUMNS = 3, GATHERS = PARCELS * COLUMNS };

static void remove_file(void *path) {
    unlink(path);
}

static tlrs_gather_writer *start_file(const char *path) {
    double *xyz = test_alloc(3 * GATHERS, sizeof *xyz);
    for (int i = 0; i < 3 * GATHERS; i++) xyz[i] = i;
    const tlrs_gather_axes axes = {{GATHERS, xyz}, {TRACES, xyz}, 0.004, 0, SAMPLES};
    tlrs_gather_writer *writer = NULL;
    if (context.ranks.rank > 0) return NULL;
    ASSERT_OK(tlrs_pool_defer(&pool, remove_file, (void *)path, &err));
    ASSERT_OK(tlrs_gather_writer_create(&pool, &context, path, &axes, &writer, &err));
    ASSERT_OK(tlrs_gather_writer_add(writer, &(tlrs_field){.name = "data", .description = "values"},
                                     &err));
    return writer;
}

/* Rank 1 has no traces, and a piece is two traces. The gather `faulty` overflows. */
static tlrs_status post_all(tlrs_pool *own, tlrs_gather_writer *writer, int64_t room, bool overlaps,
                            int64_t faulty, tlrs_outbox **outbox) {
    const int rank = context.ranks.rank, others = context.ranks.size - 1;
    const tlrs_span traces =
        rank == 1 ? (tlrs_span){0} : tlrs_share(TRACES, rank - (rank > 1), tlrs_max(1, others));
    tlrs_device *device = test_device();
    const int64_t size = COLUMNS * traces.count * SAMPLES;
    const tlrs_outbox_plan plan = {
        &context, device,          writer, device_floats(device, room * size),
        size,     2 * SAMPLES + 1, room,   overlaps};
    ASSERT_OK(tlrs_outbox_make(own, &plan, outbox, &err));
    float host[GATHER * WIDTH] = {0}, *block = device_floats(device, GATHER * WIDTH);
    for (int64_t first = 0; first < GATHERS; first += COLUMNS) {
        tlrs_parcel parcel = {"data", {first, COLUMNS}, traces, SAMPLES, {2, 2, 2}};
        if (faulty >= first && faulty < first + COLUMNS) parcel.scales[faulty - first] = 1e39;
        for (int64_t i = 0; i < SAMPLES * traces.count * WIDTH; i++)
            host[i] = value_of(first + i % WIDTH - 1, traces.first + i / WIDTH % traces.count,
                               i / WIDTH / traces.count);
        tlrs_device_transfer(device, block, host, sizeof host);
        TLRS_TRY(tlrs_outbox_post(*outbox, &parcel, block + 1, WIDTH, &err));
        do_chores(device, (int)(first + rank) % 7);
    }
    return TLRS_OK;
}

static char *file_name(void) {
    return tlrs_pool_format(&pool, &err, "outbox-%d.h5", (int)getpid());
}

/* The room holds _i parcels; 0 does not overlap. */
START_TEST(an_outbox_delivers_every_piece) {
    const char *path = file_name();
    tlrs_gather_writer *writer = start_file(path);
    tlrs_outbox *outbox;
    ASSERT_OK(post_all(&pool, writer, tlrs_max(1, _i), _i > 0, -1, &outbox));
    ASSERT_OK(tlrs_outbox_flush(outbox, &err));
    if (!writer) return;
    tlrs_gather_reader *reader;
    ASSERT_OK(tlrs_gather_writer_commit(writer, &err));
    ASSERT_OK(tlrs_gather_reader_open(&pool, (tlrs_names){1, &path}, &reader, &err));
    for (int64_t gather = 0; gather < GATHERS; gather++) {
        float samples[GATHER];
        double scale;
        ASSERT_OK(tlrs_gather_reader_read(reader, gather, samples, &scale, &err));
        for (int i = 0; i < GATHER; i++)
            ck_assert_double_eq(scale * samples[i], 2 * value_of(gather, 0, i));
    }
}

START_TEST(a_failed_write_reaches_every_rank_and_leaves_no_message_behind) {
    tlrs_pool own = {0};
    tlrs_outbox *outbox;
    float stray[64];
    ck_assert_int_eq(post_all(&own, start_file(file_name()), 3, true, 1, &outbox), TLRS_ENUMERIC);
    ck_assert_ptr_nonnull(strstr(err.text, "would hold NaN or Inf"));
    tlrs_pool_release(&own);
    ASSERT_OK(tlrs_agree(&context.ranks, TLRS_OK, &err));
    if (context.ranks.size > 1)
        ck_assert(!tlrs_ranks_collect(&context.ranks, TLRS_ANY_RANK, stray, sizeof stray));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("boxes");
    TCase *tests = test_case(suite, "boxes");
    tcase_add_test(tests, a_wait_does_chores_until_their_pool_is_released);
    tcase_add_loop_test(tests, an_inbox_reads_ahead_as_far_as_it_has_room, 1, 6);
    tcase_add_test(tests, a_failed_write_reaches_every_rank_and_leaves_no_message_behind);
    tcase_add_loop_test(tests, an_outbox_delivers_every_piece, 0, PARCELS + 1);
    return suite;
}
