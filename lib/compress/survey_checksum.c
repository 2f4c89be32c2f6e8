#include "compress/survey_checksum.h"

#include "core/checksum.h"
#include "io/arrays/memory_file.h"
#include "io/hdf5/linked_files.h"
#include "io/plain_file.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

/* Every task of a job array reads this much, so it cannot be the whole of a large survey. */
enum { MOST_BYTES_READ = 512 << 20, LEAST_SLICES = 2, PROBES_A_SLICE = 8, PROBE_BYTES = 4096 };

/* Reads evenly spread pieces of the file as they are stored, which is cheap in any format. */
static tlrs_status probe_file(tlrs_pool *scratch, const char *path, double stride, uint32_t *sum,
                              tlrs_error *err) {
    tlrs_plain_file *file;
    char piece[PROBE_BYTES];
    uint32_t own = 0;
    TLRS_TRY(tlrs_plain_file_open(scratch, path, &file, err));
    const int64_t count = (int64_t)((double)file->size / stride);
    for (int64_t i = 0; i < count; i++) {
        const int64_t start = tlrs_estimate_pick(i, count, file->size),
                      bytes = tlrs_min(PROBE_BYTES, file->size - start);
        TLRS_TRY(tlrs_plain_file_read(file, start, bytes, piece, err));
        own = tlrs_checksum(own, piece, bytes);
    }
    *sum += own;
    return TLRS_OK;
}

/* The bytes from one probe to the next, in an input that holds that many slices. */
static double probe_stride(tlrs_names files, int64_t slices) {
    double bytes = 0;
    struct stat about;
    for (int64_t i = 0; i < files.count; i++)
        if (stat(files.items[i], &about) == 0) bytes += (double)about.st_size;
    return fmax(PROBE_BYTES, bytes / (double)(PROBES_A_SLICE * slices));
}

static tlrs_status probe_input(tlrs_pool *scratch, const char *path, int64_t slices, uint32_t *sum,
                               tlrs_error *err) {
    tlrs_names files;
    if (tlrs_memory_file_find(path)) return TLRS_OK;
    TLRS_TRY(tlrs_linked_files(scratch, path, &files, err));
    const double stride = probe_stride(files, slices);
    for (int64_t i = 0; i < files.count; i++) {
        tlrs_pool opened = {0};
        TLRS_TRY(tlrs_pool_finish(&opened, probe_file(&opened, files.items[i], stride, sum, err)));
    }
    return TLRS_OK;
}

static int64_t count_slices_in(const tlrs_slice_reader *reader, const char *path, tlrs_span among) {
    int64_t count = 0;
    for (int64_t i = among.first; i < among.first + among.count; i++)
        count += strcmp(tlrs_slice_reader_path(reader, i), path) == 0;
    return count;
}

static tlrs_status probe_inputs(const tlrs_survey_plan *plan, uint32_t *sum, tlrs_error *err) {
    const tlrs_span all = {0, tlrs_slice_reader_survey(plan->reader)->bin_count};
    for (int64_t i = 0; i < plan->band.count; i++) {
        const char *path = tlrs_slice_reader_path(plan->reader, plan->band.first + i);
        tlrs_pool scratch = {0};
        if (count_slices_in(plan->reader, path, (tlrs_span){plan->band.first, i}) > 0) continue;
        const int64_t slices = count_slices_in(plan->reader, path, all);
        TLRS_TRY(tlrs_pool_finish(&scratch, probe_input(&scratch, path, slices, sum, err)));
    }
    return TLRS_OK;
}

tlrs_status tlrs_survey_checksum(const tlrs_survey_plan *plan, tlrs_c32 *dense, int64_t *checksum,
                                 tlrs_error *err) {
    const tlrs_survey *survey = &plan->header.survey;
    const tlrs_span band = plan->band;
    const int64_t bytes = survey->sources.count * survey->receivers.count * (int64_t)sizeof *dense;
    const int64_t count = tlrs_min(band.count, tlrs_max(LEAST_SLICES, MOST_BYTES_READ / bytes));
    uint32_t sum = 0;
    for (int64_t i = 0; i < count; i++) {
        TLRS_TRY(tlrs_slice_reader_read(
            plan->reader, band.first + tlrs_estimate_pick(i, count, band.count), dense, err));
        sum = tlrs_checksum(sum, dense, bytes);
    }
    if (count < band.count) TLRS_TRY(probe_inputs(plan, &sum, err));
    *checksum = (int64_t)sum + 1;
    return TLRS_OK;
}
