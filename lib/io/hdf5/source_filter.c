#include "io/hdf5/source_filter.h"

#include "io/hdf5/axes.h"

#include <complex.h>
#include <math.h>

tlrs_status tlrs_source_filter_read(tlrs_pool *pool, const char *path, const tlrs_survey *survey,
                                    tlrs_c64 **filter, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_h5 *file;
    int64_t count = -1;
    double *hertz;
    void *stored;
    TLRS_TRY(tlrs_h5_open(scratch, path, &file, err));
    if (!tlrs_h5_has_dataset(file, "/source_filter"))
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has no /source_filter; give an output of seis-srme",
                         path);
    TLRS_TRY(tlrs_h5_read(scratch, file, "/source_filter",
                          tlrs_h5_complex_type(scratch, H5T_NATIVE_DOUBLE, "r", "i"), 1, &count,
                          &stored, err));
    TLRS_TRY(tlrs_h5_read_axis(scratch, file, "/frequency", TLRS_FREQUENCY, count, &hertz, err));
    TLRS_ALLOC(pool, *filter, survey->bin_count, err);
    const double tolerance = 0.01 * tlrs_bin_frequency(&survey->sampling, 1);
    for (int64_t i = 0, at = 0; i < survey->bin_count; i++) {
        const double wanted = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
        while (at < count && hertz[at] < wanted - tolerance) at++;
        if (at == count || hertz[at] > wanted + tolerance)
            return TLRS_FAIL(
                err, TLRS_EDATA,
                "%s: /source_filter lacks the kernel's %g Hz; run seis-srme on this kernel", path,
                wanted);
        (*filter)[i] = ((const tlrs_c64 *)stored)[at];
        if (!isfinite(cabs((*filter)[i])))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: /source_filter is NaN or Inf at %g Hz; run seis-srme again", path,
                             wanted);
    }
    return TLRS_OK;
}
