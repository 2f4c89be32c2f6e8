/* The work of the CPU's product on one strip. product.c decides which thread does it, and when. */
#ifndef TLRS_BACKEND_CPU_STRIP_H
#define TLRS_BACKEND_CPU_STRIP_H

#include "backend/cpu/kernels.h"
#include "backend/product.h"

/* Of a wide block at a time, so that a strip's operands stay in cache. */
enum { TLRS_PASS_COLUMNS = 64 };

/* What all strips of a product share. */
typedef struct {
    const tlrs_packed *packed;
    int64_t width;
    const tlrs_stack_kernels *kernels;
    int64_t groups, pass_groups; /* of columns: in all, and at a time */
    float *slots[2];             /* by direction, [buffer][group][slot][row] */
    int64_t most_slots;
    float *scratch; /* For each thread, two operands and then the kernels' own. */
    int64_t operand_size, scratch_size;
} tlrs_strip_workspace;

/* What happens to each strip of one side: it expands into `result`, then projects `input`. */
typedef struct {
    tlrs_side side;
    float *result;
    const float *input;
    tlrs_product_mode expanding, projecting;
    const double *a, *b; /* for a narrow result that is added to the old one; or NULL */
} tlrs_phase;

/* What the strips of one task share. */
typedef struct {
    int64_t buffer, first_slot; /* where their slice has its slots */
    tlrs_read_ahead ahead;
} tlrs_strip_task;

/* For the strips from `first` to `last`, which are neighbours on one side of a slice. */
tlrs_strip_task tlrs_strip_task_start(const tlrs_packed *packed, const tlrs_strip *first,
                                      const tlrs_strip *last, int64_t buffer, int64_t first_slot);

void tlrs_strip_run(const tlrs_strip_workspace *space, const tlrs_phase *doing,
                    const tlrs_strip *strip, tlrs_strip_task *task);

/* Asks the cache for what that call will need beside the vectors. */
void tlrs_strip_prefetch(const tlrs_strip_workspace *space, const tlrs_phase *doing,
                         const tlrs_strip *strip);

#endif
