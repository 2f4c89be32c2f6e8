#include "compress/noise_report.h"

#include "compress/noise_levels.h"
#include "core/parallel.h"
#include "core/scratch.h"

#include <math.h>

enum { MOST_NAMED = 8, MOST_LOOKS = 2, MOST_SLICES = 3 };
enum { MOST_SAMPLES = 3, SLICES_A_SAMPLE = 5 }; /* A short job should not spend long on advice. */
static const double FAR_NOISIER = 3;            /* in amplitude, than the median station */
/* Beside the mean station's norm. Fainter noise is largely the weak end of the signal, which is
 * strongest at the survey's edges. */
static const double FAINTEST_NAMED = 1e-2;
/* Noise of two thirds of the tolerance gives the tiles this share of their full rank. */
static const double SUSPECT_RANK = 1.0 / 3;
static const double LEAST_KERNEL = 1e6; /* bytes; a smaller one is not worth a warning */

/* Names the noisiest first. The energies are used up; `data` is that of the whole survey. */
static tlrs_status name_stations(tlrs_pool *pool, double *energy, int64_t count, double data,
                                 tlrs_side side, tlrs_noise_report *report, tlrs_error *err) {
    double *sorted;
    int64_t live = 0, noisy = 0;
    TLRS_ALLOC(pool, sorted, count, err);
    for (int64_t i = 0; i < count; i++)
        if (energy[i] > 0) sorted[live++] = energy[i];
    const double median = tlrs_median(sorted, live),
                 least = fmax(FAR_NOISIER * FAR_NOISIER * median,
                              FAINTEST_NAMED * FAINTEST_NAMED * data / (double)count);
    for (int64_t i = 0; i < count; i++) noisy += energy[i] > least;
    if (noisy == 0) return TLRS_OK;
    const char *text = side == TLRS_SOURCES ? "source" : "receiver";
    for (int64_t named = 0; text && named < tlrs_min(noisy, MOST_NAMED); named++) {
        int64_t worst = 0;
        for (int64_t i = 1; i < count; i++)
            if (energy[i] > energy[worst]) worst = i;
        text = tlrs_pool_format(pool, err, "%s%s %lld (%.3g times the median)", text,
                                named > 0   ? ","
                                : noisy > 1 ? "s"
                                            : "",
                                (long long)worst, sqrt(energy[worst] / median));
        energy[worst] = 0;
    }
    if (text && noisy > MOST_NAMED)
        text =
            tlrs_pool_format(pool, err, "%s and %lld more", text, (long long)(noisy - MOST_NAMED));
    report->stations[side] = text;
    report->station_count[side] = noisy;
    return text ? TLRS_OK : TLRS_ENOMEM;
}

tlrs_status tlrs_noise_report_make(tlrs_pool *pool, const tlrs_kernel_file *files, int64_t count,
                                   tlrs_noise_report *report, tlrs_error *err) {
    const int64_t sources = files->header.survey.sources.count,
                  receivers = files->header.survey.receivers.count;
    double *stations, noise = 0, energy = 0;
    *report = (tlrs_noise_report){.level = NAN};
    TLRS_ALLOC(pool, stations, sources + receivers, err);
    for (const tlrs_kernel_file *file = files; file < files + count; file++) {
        const tlrs_kernel_header *header = &file->header;
        if (!header->denoised) continue;
        for (int64_t i = 0; i < header->survey.bin_count; i++) {
            energy += pow(header->norm[i], 2);
            report->kept += header->norm[i] > 0 && header->noise[i] == 0;
            noise += pow(header->noise[i] * header->norm[i], 2);
        }
        for (int64_t i = 0; i < sources + receivers; i++) stations[i] += header->station_noise[i];
        report->level = energy > 0 ? sqrt(noise / energy) : 0;
    }
    TLRS_TRY(name_stations(pool, stations, sources, energy, TLRS_SOURCES, report, err));
    return name_stations(pool, stations + sources, receivers, energy, TLRS_RECEIVERS, report, err);
}

typedef struct {
    double bytes[2]; /* as it is, and denoised */
    double noise, energy;
} comparison;

static tlrs_status compress_sample(tlrs_survey_worker *worker, int stream, int64_t index,
                                   bool denoise, comparison *sums, tlrs_error *err) {
    tlrs_compression rule = worker->options->rule;
    tlrs_matrix matrix;
    rule.denoise = denoise;
    tlrs_survey_worker_begin(worker, stream, &rule, index);
    TLRS_TRY(tlrs_survey_worker_finish(worker, stream, &matrix, err));
    sums->bytes[denoise] += (double)tlrs_factors_bytes(&matrix.factors);
    sums->noise += pow(matrix.noise.level * matrix.factors.norm, 2);
    if (denoise) sums->energy += pow(matrix.factors.norm, 2);
    return TLRS_OK;
}

/* Slices from across the band are compressed both ways, if the one at hand shows noise. */
static tlrs_status look(tlrs_noise_watch *watch, tlrs_survey_worker *worker, int stream,
                        int64_t index, int64_t bytes, tlrs_error *err) {
    const tlrs_survey_plan *plan = worker->plan;
    const int64_t count = plan->header.survey.bin_count,
                  samples = tlrs_min(MOST_SAMPLES, tlrs_ceil_div(count, SLICES_A_SAMPLE));
    bool found;
    TLRS_TRY(tlrs_slice_reader_read(plan->reader, plan->slices[index], worker->dense, err));
    TLRS_TRY(tlrs_noise_exceeds(plan->header.tiling, worker->dense,
                                worker->options->rule.tolerance / 4, &found, err));
    if (!found) return TLRS_OK;
    watch->looks = MOST_LOOKS;
    comparison sums = {0};
    for (int64_t i = 0; i < samples; i++) {
        const int64_t sample = tlrs_estimate_pick(i, samples, count);
        if (sample == index) sums.bytes[0] += (double)bytes;
        for (int denoise = sample == index; denoise < 2; denoise++)
            TLRS_TRY(compress_sample(worker, stream, sample, denoise, &sums, err));
    }
    const double to_megabytes = 1e-6 * (double)count / (double)samples;
    if (2 * sums.bytes[1] < sums.bytes[0])
        tlrs_warn(worker->context,
                  "%s: noise of about %.2g %% takes most of the kernel's bytes; it will be about "
                  "%.3g MB, and {denoise} would give about %.3g MB",
                  tlrs_slice_reader_path(plan->reader, plan->slices[index]),
                  100 * sqrt(sums.noise / sums.energy), to_megabytes * sums.bytes[0],
                  to_megabytes * sums.bytes[1]);
    return TLRS_OK;
}

void tlrs_noise_watch_slice(tlrs_noise_watch *watch, tlrs_survey_worker *worker, int stream,
                            int64_t index, const tlrs_matrix *matrix) {
    const tlrs_kernel_header *header = &worker->plan->header;
    const int64_t bytes = tlrs_factors_bytes(&matrix->factors);
    if (worker->options->rule.denoise || watch->looks >= MOST_LOOKS || index < watch->next_index ||
        matrix->rank_share < SUSPECT_RANK ||
        (double)(bytes * header->survey.bin_count) < LEAST_KERNEL)
        return;
    watch->looks++;
    watch->next_index = index + 1 + header->survey.bin_count / 3;
    if (tlrs_context_free_memory(worker->context) <
        MOST_SLICES * worker->slice_bytes +
            tlrs_batches_bytes(header->tiling, 4 * (int64_t)tlrs_thread_count()))
        return;
    const int64_t stepped_down = worker->stepped_down;
    tlrs_error ignored; /* The job meets any fault of the data again when it reaches that slice. */
    look(watch, worker, stream, index, bytes, &ignored);
    worker->stepped_down = stepped_down;
}
