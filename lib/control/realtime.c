/* Products at a steady pace. All memory is made beforehand, and the CPU's threads spin. */
#include "api/lowrank.h"
#include "control/frame.h"
#include "control/team.h"
#include "core/scratch.h"

#include <sched.h>

enum { MOST_THREADS = 4096 };

/* A matrix, with all that its products need. */
typedef struct {
    tlrs_pool pool;
    tlrs_lowrank *matrix;
    tlrs_packed packed; /* the matrix's, but on a GPU with a queue of its own */
    tlrs_product product;
    tlrs_frame *frame; /* NULL on the CPU */
    tlrs_mirror x;
    float *y;
    tlrs_side side; /* whose strips are under way */
} prepared;

struct tlrs_realtime {
    tlrs_pool pool;
    int threads;
    tlrs_team *team;
    prepared turns[2];
    prepared *_Atomic current;
    _Atomic uint64_t edges; /* It counts the starts and the ends of products. */
};

static void apply_strip(void *state, int64_t strip, int thread) {
    const prepared *with = state;
    with->product.apply_strip(&with->product, with->side, strip, thread, with->x.device, with->y);
}

/* Without a team, this thread takes every strip. */
static tlrs_status multiply(tlrs_team *team, prepared *with, tlrs_error *err) {
    const tlrs_packed *packed = with->product.packed;
#ifdef TLRS_HAVE_CUDA
    if (with->frame) {
        TLRS_ON_GPU(with->matrix->gpu);
        return tlrs_frame_run(with->frame, err);
    }
#else
    (void)err;
#endif
    for (int side = TLRS_RECEIVERS; side >= TLRS_SOURCES; side--) {
        const int64_t strips = packed->first_strip[side][1];
        with->side = side;
        if (team) tlrs_team_run(team, strips, apply_strip, with);
        for (int64_t strip = 0; !team && strip < strips; strip++) apply_strip(with, strip, 0);
    }
    return TLRS_OK;
}

static void let_go(void *matrix) {
    tlrs_lowrank_free(matrix);
}

/* A first product touches the memory, and has a GPU load its kernels. */
static tlrs_status prepare(const tlrs_realtime *loop, tlrs_lowrank *matrix, prepared *next,
                           tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_packed *packed = &next->packed;
    TLRS_ON_GPU(matrix->gpu);
    next->matrix = matrix;
    next->packed = matrix->loaded.packed;
    next->frame = NULL;
    matrix->owners++;
    TLRS_TRY(tlrs_pool_defer(&next->pool, let_go, matrix, err));
    TLRS_TRY(tlrs_threads_borrow(scratch, loop->threads, err));
    if (matrix->gpu >= 0)
        TLRS_TRY(tlrs_lone_device_open(&next->pool, TLRS_DEVICE_CUDA, &packed->device, err));
    TLRS_TRY(tlrs_product_make(&next->pool, packed, 1, &next->product, err));
    next->product.real_parts_only = true;
    TLRS_TRY(tlrs_mirror_make(&next->pool, packed->device,
                              2 * packed->trace_count[TLRS_RECEIVERS] + 2, &next->x, err));
    TLRS_STAGING_ALLOC(&next->pool, packed->device, next->y, 2 * packed->trace_count[TLRS_SOURCES],
                       err);
#ifdef TLRS_HAVE_CUDA
    if (matrix->gpu >= 0)
        TLRS_TRY(tlrs_frame_make(&next->pool, &next->product, next->x,
                                 matrix->parts * packed->trace_count[TLRS_RECEIVERS], next->y,
                                 &next->frame, err));
#endif
    return multiply(NULL, next, err);
}

/* Threads that shared a core would spin in each other's time. */
static int usable_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MOST_THREADS;
}

static tlrs_status start(tlrs_realtime *loop, tlrs_lowrank *matrix, const tlrs_setting *settings,
                         tlrs_error *err) {
    double threads = matrix->threads, first_core = -1;
    const tlrs_known_setting known[] = {{"threads", &threads, 1, MOST_THREADS, true},
                                        {"first_core", &first_core, 0, CPU_SETSIZE - 1, true},
                                        {0}};
    TLRS_TRY(tlrs_settings_read(settings, known, err));
    loop->threads = first_core < 0 ? (int)tlrs_min((int)threads, usable_cores()) : (int)threads;
    if (tlrs_has_own_memory(matrix->loaded.packed.device)) loop->threads = 1;
    for (int turn = 0; turn < 2; turn++)
        TLRS_TRY(tlrs_pool_adopt(&loop->pool, &loop->turns[turn].pool, err));
    loop->current = loop->turns;
    TLRS_TRY(prepare(loop, matrix, loop->turns, err));
    return tlrs_team_start(&loop->pool, loop->threads, (int)first_core, &loop->team, err);
}

tlrs_status tlrs_realtime_start(tlrs_lowrank *matrix, const tlrs_setting *settings,
                                tlrs_realtime **loop, tlrs_error *err) {
    tlrs_pool own = {0};
    tlrs_realtime *made;
    tlrs_error unread;
    if (!err) err = &unread;
    if (loop) *loop = NULL;
    if (!matrix || !loop) return TLRS_FAIL(err, TLRS_EUSAGE, "matrix or loop: is NULL; give both");
    TLRS_ALLOC(&own, made, 1, err);
    made->pool = own;
    const tlrs_status status = start(made, matrix, settings, err);
    if (status == TLRS_OK)
        *loop = made;
    else
        tlrs_realtime_free(made);
    return status;
}

static tlrs_status apply(tlrs_team *team, prepared *with, const float *x, float *y,
                         tlrs_error *err) {
    const tlrs_lowrank *matrix = with->matrix;
    const double scale = tlrs_column_load(matrix, TLRS_RECEIVERS, x, 1, with->x.host);
    if (scale == 0) return TLRS_FAIL(err, TLRS_EDATA, "x: has NaN or Inf; repair it");
    TLRS_TRY(multiply(team, with, err));
    return tlrs_column_store(matrix, TLRS_SOURCES, with->y, 1, scale * matrix->loaded.unit, y, err);
}

tlrs_status tlrs_realtime_apply(tlrs_realtime *loop, const float *x, float *y, tlrs_error *err) {
    tlrs_error unread;
    if (!err) err = &unread;
    if (!loop || !x || !y)
        return TLRS_FAIL(err, TLRS_EUSAGE, "loop, x or y: is NULL; give all three");
    loop->edges++;
    const tlrs_status status = apply(loop->team, loop->current, x, y, err);
    loop->edges++;
    return status;
}

static bool are_alike(const tlrs_lowrank *a, const tlrs_lowrank *b) {
    const tlrs_packed *first = &a->loaded.packed, *second = &b->loaded.packed;
    return a->parts == b->parts && first->device->ops == second->device->ops &&
           first->trace_count[0] == second->trace_count[0] &&
           first->trace_count[1] == second->trace_count[1];
}

tlrs_status tlrs_realtime_swap(tlrs_realtime *loop, tlrs_lowrank *matrix, tlrs_error *err) {
    tlrs_error unread;
    if (!err) err = &unread;
    if (!loop || !matrix) return TLRS_FAIL(err, TLRS_EUSAGE, "loop or matrix: is NULL; give both");
    prepared *old = loop->current, *next = &loop->turns[old == loop->turns];
    if (!are_alike(old->matrix, matrix))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "matrix: differs from the loop's in its shape, its type or its device; "
                         "start another loop for it");
    const tlrs_status status = prepare(loop, matrix, next, err);
    if (status != TLRS_OK) return tlrs_pool_finish(&next->pool, status);
    loop->current = next;
    /* Only a product that is under way now can still be using the old matrix. */
    for (const uint64_t seen = loop->edges; seen % 2 == 1 && loop->edges == seen;) sched_yield();
    return tlrs_pool_finish(&old->pool, TLRS_OK);
}

void tlrs_realtime_free(tlrs_realtime *loop) {
    tlrs_pool own = loop ? loop->pool : (tlrs_pool){0}; /* which holds the loop itself */
    tlrs_pool_release(&own);
}
