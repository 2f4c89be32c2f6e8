#include "run/kept_kernel.h"

#include "core/scratch.h"

#include <string.h>

static void release_slices(tlrs_kept_kernel *kept) {
    tlrs_pool_release(&kept->slice_pool);
    kept->request = NULL;
}

void tlrs_kept_release(tlrs_kept_kernel *kept) {
    release_slices(kept);
    tlrs_pool_release(&kept->device_pool);
    kept->device = NULL;
}

tlrs_status tlrs_kept_device(tlrs_kept_kernel *kept, const tlrs_context *context,
                             tlrs_device_choice choice, tlrs_device **device, tlrs_error *err) {
    const bool serves =
        kept->device && (choice == kept->choice ||
                         tlrs_has_own_memory(kept->device) == (choice != TLRS_DEVICE_CPU));
    if (!serves) {
        tlrs_kept_release(kept);
        TLRS_TRY(tlrs_device_open(&kept->device_pool, context, choice, device, err));
        kept->device = *device;
        kept->choice = choice;
    }
    *device = kept->device;
    kept->device->idle_steps = 0;
    return TLRS_OK;
}

/* Lists the request as numbers, so that equal lists give equal slices. */
static tlrs_status list_request(tlrs_pool *pool, const tlrs_pack_request *request, double **list,
                                int64_t *length, tlrs_error *err) {
    const tlrs_survey *survey = &request->kernel->survey;
    const int64_t stations[] = {survey->sources.count, survey->receivers.count};
    const double heaviest =
        tlrs_pack_unit(request->kernel, true) / tlrs_pack_unit(request->kernel, false);
    *length = 2 + request->count + 2 * stations[0] + 3 * stations[1];
    TLRS_ALLOC(pool, *list, *length, err);
    double *next = *list;
    *next++ = request->kernel->transpose_of != NULL;
    *next++ = request->device_budget == INT64_MAX;
    for (int64_t i = 0; i < request->count; i++) *next++ = (double)request->slices[i];
    for (int side = 0; side < 2; side++)
        for (int64_t i = 0; i < stations[side]; i++) {
            *next++ = (double)(request->trace[side] ? request->trace[side][i] : i);
            if (side == TLRS_SOURCES)
                *next++ = request->source_weights ? request->source_weights[i] : 1;
            else
                *next++ = request->weighted ? (float)(survey->receiver_weight[i] / heaviest) : 1;
        }
    for (int64_t i = 0; i < stations[TLRS_RECEIVERS]; i++)
        *next++ = !request->live_receivers || request->live_receivers[i];
    return TLRS_OK;
}

tlrs_status tlrs_kept_pack(tlrs_kept_kernel *kept, const tlrs_pack_request *request,
                           tlrs_packed *packed, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    double *list;
    int64_t length;
    TLRS_TRY(list_request(scratch, request, &list, &length, err));
    /* Slices that were loaded for a stricter job serve a looser one. */
    if (!kept->request || kept->packed.spare_accuracy > request->spare_accuracy ||
        length != kept->request_length ||
        memcmp((char *)list, (char *)kept->request, (size_t)length * sizeof *list) != 0) {
        release_slices(kept);
        TLRS_TRY(tlrs_pack(&kept->slice_pool, kept->device, request, &kept->packed, err));
        TLRS_TRY(
            list_request(&kept->slice_pool, request, &kept->request, &kept->request_length, err));
    }
    *packed = kept->packed;
    packed->spare_accuracy = request->spare_accuracy;
    return TLRS_OK;
}

/* A limit on a GPU's memory is set against what the job itself loads. */
double tlrs_kept_bytes(const tlrs_job *job) {
    const tlrs_kept_kernel *kept = tlrs_job_kept(job);
    double bytes = 0;
    if (!kept || !kept->request) return 0;
    if (tlrs_has_own_memory(kept->device) && job->context->memory_limit > 0) return 0;
    for (int64_t i = 0; i < kept->packed.slice_count; i++)
        if (!kept->packed.slices[i].on_host) bytes += (double)kept->packed.slices[i].bytes;
    return bytes;
}
