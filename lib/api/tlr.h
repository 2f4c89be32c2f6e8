/* What the calls on a whole kernel share. */
#ifndef TLRS_API_TLR_H
#define TLRS_API_TLR_H

#include "commands/options.h"
#include "io/plain_file.h"
#include "problems/convolver.h"
#include "run/kept_kernel.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    tlrs_device_choice device;
    int64_t gpu, communicator; /* Each is -1 unless it is given. */
    cli_resources resources;
} tlrs_tlr_settings;

struct tlrs_tlr {
    tlrs_pool pool;
    tlrs_tlr_settings settings;
    tlrs_kernel kernel;
    tlrs_plain_file *file; /* of a kernel in one file, which may have lost its name */
    tlrs_kept_kernel kept;
    int gpu; /* -1 until a call may use one */

    tlrs_pool workspace; /* of the convolver, which is NULL unless the last call was a product */
    tlrs_convolver *convolver;
    tlrs_convolver_shape shape;

    /* The rest belongs to the call under way. */
    atomic_bool busy;
    tlrs_context context;
    tlrs_stop stop;
    tlrs_callbacks callbacks;
    pthread_t thread;
    double next_question; /* the time at which to ask again whether to cancel */
    int callers_gpu;
    bool is_unplaced; /* Its gathers have no coordinates, so neither have the results. */
    struct tlrs_tlr *next_closed;
};

/* call.c. Each step is undone when the call's pool is released. */

/* Keeps other threads' calls waiting, since HDF5 and FFTW's planner serve one at a time. */
tlrs_status tlrs_call_lock(tlrs_pool *pool, tlrs_error *err);

/* Refuses a kernel that is NULL or in use, and points its context at the callbacks. */
tlrs_status tlrs_call_begin(tlrs_pool *pool, tlrs_tlr *self, const tlrs_callbacks *callbacks,
                            tlrs_error *err);

/* Sets the threads, the memory limit and the thread's GPU. */
tlrs_status tlrs_call_use(tlrs_pool *pool, tlrs_tlr *self, tlrs_device_choice device,
                          cli_resources resources, tlrs_error *err);

/* Refuses a malformed array, and one on a GPU that the call does not use; then waits for it. */
tlrs_status tlrs_call_accept(const tlrs_tlr *self, const char *name, const tlrs_array *array,
                             bool uses_gpu, tlrs_error *err);

void tlrs_call_drop_workspace(tlrs_tlr *self);

/* Passes a status on. A failed device is closed, so that the next call opens it anew. */
tlrs_status tlrs_call_end(tlrs_tlr *self, tlrs_status status);

/* arguments.c */

/* The option of that name, or NULL. One that stands on its own is called as its value is. */
struct cli_bound *tlrs_option_find(cli_options *options, const char *name);

/* Gives the options their presets, and then the arguments that are text. An argument that the
 * options lack is refused, unless `others` has it. */
tlrs_status tlrs_arguments_read(tlrs_pool *pool, const tlrs_argument *arguments,
                                cli_options *options, cli_options *others, tlrs_error *err);

/* Gives them the arrays and the kernels, as memory files. */
tlrs_status tlrs_arguments_lend(tlrs_pool *pool, tlrs_tlr *self, const tlrs_argument *arguments,
                                cli_options *options, bool uses_gpu, tlrs_error *err);

/* Gives an option a kernel. */
tlrs_status tlrs_option_lend_kernel(tlrs_pool *pool, struct cli_bound *bound,
                                    const tlrs_kernel *kernel, tlrs_error *err);

/* datasets.c */

struct tlrs_memory_file;

/* Adds what a memory file of that option lacks and the kernel can tell, such as its times. */
tlrs_status tlrs_datasets_complete(tlrs_pool *pool, tlrs_tlr *self, cli_options *options,
                                   const char *option, struct tlrs_memory_file *file,
                                   tlrs_error *err);

/* same_input.c */

/* Collective. Refuses accepted arrays whose shapes, or whose first gathers or slices, differ
 * between the ranks. */
tlrs_status tlrs_ranks_check_input(const tlrs_ranks *ranks, const tlrs_argument *arguments,
                                   tlrs_error *err);

/* commands.c */

/* Collective. Runs a command in a call that has begun. An open kernel is its first option. Unless
 * the arguments name an output, that is *output, or the caller's arrays if *output is NULL. */
tlrs_status tlrs_command_run(tlrs_tlr *self, const cli_program *command,
                             const tlrs_argument *arguments, cli_options *others,
                             const char **output, tlrs_error *err);

#endif
