/* What an open kernel holds: its numbers, its slices and its file. */
#include "api/tlr.h"
#include "compress/expand.h"
#include "compress/save.h"
#include "core/scratch.h"

#include <string.h>

tlrs_status tlrs_tlr_query(const tlrs_tlr *kernel, const char *name, double *values, int64_t count,
                           tlrs_error *err) {
    tlrs_error ignored;
    if (!err) err = &ignored;
    if (!kernel || !name || !values)
        return TLRS_FAIL(err, TLRS_EUSAGE, "a query needs a kernel, a name and a place for values");
    const tlrs_kernel *own = &kernel->kernel;
    const tlrs_survey *survey = &own->survey;
    const struct {
        const char *name;
        int64_t count;
        double number;
        const double *values;
    } known[] = {
        {"sources", 1, .number = (double)survey->sources.count},
        {"receivers", 1, .number = (double)survey->receivers.count},
        {"slices", 1, .number = (double)survey->bin_count},
        {"dt", 1, .number = survey->sampling.dt},
        {"nt", 1, .number = (double)survey->sampling.nt},
        {"nfft", 1, .number = (double)survey->sampling.nfft},
        {"dimensions", 1, .number = own->dimensions},
        {"tolerance", 1, .number = own->tolerance},
        {"error", 1, .number = own->error},
        {"stored_bytes", 1, .number = (double)own->stored_bytes},
        {"dense_bytes", 1, .number = (double)own->dense_bytes},
        {"gpu", 1, .number = kernel->settings.device == TLRS_DEVICE_CPU ? -1 : kernel->gpu},
        {"frequency", survey->bin_count, .values = NULL},
        {"source_xyz", 3 * survey->sources.count, .values = survey->sources.xyz},
        {"receiver_xyz", 3 * survey->receivers.count, .values = survey->receivers.xyz},
        {"receiver_weight", survey->receivers.count, .values = survey->receiver_weight}};
    for (size_t k = 0; k < sizeof known / sizeof *known; k++) {
        if (strcmp(known[k].name, name) != 0) continue;
        if (count != known[k].count)
            return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has %lld value(s), not %lld", name,
                             (long long)known[k].count, (long long)count);
        for (int64_t i = 0; i < count; i++)
            values[i] = known[k].values ? known[k].values[i]
                        : strcmp(name, "frequency") == 0
                            ? tlrs_bin_frequency(&survey->sampling, survey->bins[i])
                            : known[k].number;
        return TLRS_OK;
    }
    return TLRS_FAIL(err, TLRS_EUSAGE, "%s: is nothing that a kernel has; see tlrseis.h", name);
}

static tlrs_status begin(tlrs_pool *pool, tlrs_tlr *self, const tlrs_callbacks *callbacks,
                         tlrs_error *err) {
    TLRS_TRY(tlrs_call_lock(pool, err));
    TLRS_TRY(tlrs_call_begin(pool, self, callbacks, err));
    return tlrs_call_use(pool, self, TLRS_DEVICE_CPU, self->settings.resources, err);
}

tlrs_status tlrs_tlr_expand(tlrs_tlr *kernel, int64_t index, float *slice, tlrs_error *err) {
    TLRS_SCRATCH(pool);
    tlrs_error ignored;
    tlrs_matrix matrix;
    if (!err) err = &ignored;
    TLRS_TRY(begin(pool, kernel, NULL, err));
    if (!slice || index < 0 || index >= kernel->kernel.survey.bin_count)
        return TLRS_FAIL(err, TLRS_EUSAGE, "%s: has no slice %lld, or there is no place for it",
                         kernel->kernel.name, (long long)index);
    TLRS_TRY(tlrs_kernel_load(pool, &kernel->kernel, index, &matrix, err));
    return tlrs_matrix_expand(&matrix, (tlrs_c32 *)slice, err);
}

tlrs_status tlrs_tlr_save(tlrs_tlr *kernel, const char *path, const tlrs_callbacks *callbacks,
                          tlrs_error *err) {
    TLRS_SCRATCH(pool);
    tlrs_error ignored;
    if (!err) err = &ignored;
    TLRS_TRY(begin(pool, kernel, callbacks, err));
    if (!path || !*path) return TLRS_FAIL(err, TLRS_EUSAGE, "path: is empty; name a file");
    const tlrs_context *context = &kernel->context;
    tlrs_status status = TLRS_OK;
    if (context->ranks.rank == 0)
        status = kernel->file ? tlrs_kernel_copy(context, kernel->file, path, err)
                              : tlrs_kernel_join(context, &kernel->kernel, path, err);
    tlrs_stop_ignore(&kernel->stop);
    return tlrs_agree(&context->ranks, status, err);
}
