#include "core/context.h"

#include <cblas.h>
#include <omp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

const char *tlrs_version(void) {
    return TLRS_VERSION;
}

double tlrs_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void tell(const tlrs_context *context, bool is_warning, const char *format,
                 va_list arguments) {
    if (context->ranks.rank != 0 || !context->listener.message) return;
    char text[1024];
    vsnprintf(text, sizeof text, tlrs_spell(format).text, arguments);
    tlrs_make_printable(text);
    context->listener.message(context->listener.state, is_warning, text);
}

void tlrs_note(const tlrs_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell(context, false, format, arguments);
    va_end(arguments);
}

void tlrs_warn(const tlrs_context *context, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell(context, true, format, arguments);
    va_end(arguments);
}

void tlrs_note_resumption(const tlrs_context *context, int64_t done, int64_t total,
                          const char *unit) {
    if (done > 0)
        tlrs_note(context, "resuming after %lld of %lld %s", (long long)done, (long long)total,
                  unit);
}

void tlrs_report(const tlrs_context *context, tlrs_progress progress) {
    if (context->ranks.rank == 0 && context->listener.progress)
        context->listener.progress(context->listener.state, &progress);
}

static void warn_of_idle_cores(const tlrs_context *context, int64_t threads, int cores) {
    const tlrs_ranks *ranks = &context->ranks;
    const char *remedy = "start it with mpirun --bind-to none, or srun --cpus-per-task";
    if (threads > cores)
        tlrs_warn(context,
                  "%lld threads share the %d core(s) that this process is bound to; ask "
                  "for fewer threads, or %s",
                  (long long)threads, cores, remedy);
    else if (cores == 1 && getenv("OMPI_COMM_WORLD_SIZE") && !getenv("SLURM_JOB_ID") &&
             sysconf(_SC_NPROCESSORS_ONLN) > 2L * ranks->node_size)
        tlrs_warn(context, "each rank is bound to one core and most of the machine is idle; %s",
                  remedy);
    else if (omp_get_proc_bind() != omp_proc_bind_false && ranks->size > 1 &&
             ranks->node_size <= ranks->node_cores && cores * ranks->node_size > ranks->node_cores)
        tlrs_warn(
            context,
            "OMP_PROC_BIND or OMP_PLACES pins the threads of several ranks to the same cores; "
            "unset both, or give each rank its own cores with srun --cpus-per-task or mpirun "
            "--map-by slot:PE=N");
}

/* OpenBLAS's own threads would spin on every core for the first tenth of a second. Under
 * `ulimit -v` they are left alone: one may be trying for ever to map its buffer. */
int blas_thread_shutdown_(void) __attribute__((weak));

void tlrs_context_use_threads(const tlrs_context *context, int64_t threads) {
    const int cores = omp_get_num_procs();
    const tlrs_ranks *ranks = &context->ranks;
    if (threads == 0 && getenv("OMP_NUM_THREADS")) threads = omp_get_max_threads();
    if (threads == 0 && ranks->node_size > 1)
        threads = tlrs_max(1, tlrs_min(cores, ranks->node_cores / ranks->node_size));
    if (threads == 0) threads = cores;
    warn_of_idle_cores(context, threads, cores);
    openblas_set_num_threads(1); /* first, because OpenBLAS's OpenMP flavour passes it on */
    if (blas_thread_shutdown_ && tlrs_spare_address_space() == INT64_MAX) blas_thread_shutdown_();
    omp_set_num_threads((int)threads);
}
