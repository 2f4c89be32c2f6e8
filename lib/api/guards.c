/* The border with the host program: its arguments and its threads. */
#include "api/lowrank.h"
#include "io/size_limits.h"

#include <cblas.h>
#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <string.h>

tlrs_status tlrs_settings_read(const tlrs_setting *settings, const tlrs_known_setting *known,
                               tlrs_error *err) {
    for (const tlrs_setting *given = settings; given && given->name; given++) {
        const tlrs_known_setting *match = known;
        while (match->name && strcmp(match->name, given->name) != 0) match++;
        if (!match->name)
            return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is no setting of this call; see tlrseis.h",
                             given->name);
        if (!(given->value >= match->least && given->value <= match->most) ||
            (match->whole && given->value != floor(given->value)))
            return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot be %g; give a %snumber from %g to %g",
                             given->name, given->value, match->whole ? "whole " : "", match->least,
                             match->most);
        *match->value = given->value;
    }
    return TLRS_OK;
}

tlrs_status tlrs_columns_check(const char *name, const void *values, int64_t rows, int64_t columns,
                               int64_t stride, tlrs_error *err) {
    if (columns < 0 || (!values && columns > 0) || stride < rows ||
        (double)stride * (double)columns > TLRS_MOST_ELEMENTS)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: cannot hold %lld columns of %lld values at a stride of %lld; check "
                         "the pointer and the sizes",
                         name, (long long)columns, (long long)rows, (long long)stride);
    return TLRS_OK;
}

/* OpenBLAS has one setting for the whole process, so the last borrower puts it back. Its OpenMP
 * flavour passes each setting on to OpenMP, which is therefore set second. */
static pthread_mutex_t blas_mutex = PTHREAD_MUTEX_INITIALIZER;
static int borrowers, host_blas_threads;

static void give_back(void *host_threads) {
    pthread_mutex_lock(&blas_mutex);
    if (--borrowers == 0) openblas_set_num_threads(host_blas_threads);
    pthread_mutex_unlock(&blas_mutex);
    omp_set_num_threads(*(int *)host_threads);
}

tlrs_status tlrs_threads_borrow(tlrs_pool *pool, int threads, tlrs_error *err) {
    int *host_threads;
    TLRS_ALLOC(pool, host_threads, 1, err);
    *host_threads = omp_get_max_threads();
    pthread_mutex_lock(&blas_mutex);
    if (borrowers++ == 0) {
        host_blas_threads = openblas_get_num_threads();
        openblas_set_num_threads(1);
    }
    pthread_mutex_unlock(&blas_mutex);
    omp_set_num_threads(threads);
    return tlrs_pool_defer(pool, give_back, host_threads, err);
}
