#include "io/checks.h"

#include "io/size_limits.h"

#include <inttypes.h>
#include <math.h>

tlrs_status tlrs_check_finite(const double *values, int64_t count, const char *path,
                              const char *name, tlrs_error *err) {
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: value %" PRId64
                             " of %s is NaN or Inf, or is marked as missing; repair or replace it",
                             path, i, name);
    return TLRS_OK;
}

tlrs_status tlrs_check_stations(const tlrs_stations *stations, const char *path, const char *name,
                                tlrs_error *err) {
    if (stations->count < 1 || stations->count > TLRS_MOST_STATIONS)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: %s holds %" PRId64 " positions; give from 1 to %d",
                         path, name, stations->count, TLRS_MOST_STATIONS);
    for (int64_t i = 0; i < 3 * stations->count; i++)
        if (!(fabs(stations->xyz[i]) <= TLRS_MOST_METRES))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: position %" PRId64
                             " of %s has %c = %g; give finite coordinates in metres",
                             path, i / 3, name, (int)('x' + i % 3), stations->xyz[i]);
    return TLRS_OK;
}

int64_t tlrs_find_non_finite(const float *values, int64_t count) {
    int faulty = 0;
#pragma omp parallel for reduction(| : faulty) if (count > 1 << 18)
    for (int64_t i = 0; i < count; i++) faulty |= !(fabsf(values[i]) < INFINITY);
    for (int64_t i = 0; faulty && i < count; i++)
        if (!isfinite(values[i])) return i;
    return -1;
}

bool tlrs_even_step(const double *values, int64_t count, double *step) {
    *step = count > 1 ? (values[count - 1] - values[0]) / (double)(count - 1) : 0;
    for (int64_t i = 1; i < count; i++) {
        const double slack = fmin(1e-3 * *step + 2e-7 * fabs(values[i]), 0.1 * *step);
        if (!(fabs(values[i] - values[0] - (double)i * *step) < slack)) return false;
    }
    return true;
}
