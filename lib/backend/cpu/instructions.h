/* The instruction sets that the CPU's kernels are compiled for. Each has a header here that gives
 * LANES, TILE_ROWS (of a block of sums in registers), load_int8, load_fp16, swap_parts and
 * sum_each. */
#ifndef TLRS_BACKEND_CPU_INSTRUCTIONS_H
#define TLRS_BACKEND_CPU_INSTRUCTIONS_H

#include "core/error.h"

typedef enum { TLRS_PORTABLE, TLRS_AVX2, TLRS_AVX512, TLRS_INSTRUCTION_SETS } tlrs_instructions;

extern const char *const tlrs_instruction_names[TLRS_INSTRUCTION_SETS];

/* The widest that this processor runs, or the one that TLRS_CPU_KERNELS names. On failure *set is
 * still the widest. */
tlrs_status tlrs_instructions_choose(tlrs_instructions *set, tlrs_error *err);

#endif
