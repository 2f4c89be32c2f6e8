#include "problems/marchenko/aliasing.h"

#include "core/neighbours.h"
#include "mdc/slice_norms.h"

static const double SLOWEST_WAVE =
    1000;                       /* m/s; no faster one is aliased below this / (2 spacing) */
static const double RISE = 1.2; /* of a singular value over the level, that shows aliasing */
static const double JUST_BELOW_ONE = 0.98; /* Singular values are measured from below. */

tlrs_status tlrs_aliasing_make(tlrs_pool *pool, const tlrs_job *job, tlrs_aliasing *aliasing,
                               tlrs_error *err) {
    *aliasing = (tlrs_aliasing){0};
    TLRS_ALLOC(pool, aliasing->norms, job->loaded.kernel->survey.bin_count, err);
    TLRS_ALLOC(pool, aliasing->sorted, job->loaded.kernel->survey.bin_count, err);
    TLRS_DEVICE_ALLOC(pool, job->device, aliasing->gains, job->loaded.packed.slice_count, err);
    return TLRS_OK;
}

static double largest_up_to(const tlrs_survey *survey, const double *norms, double bin) {
    double largest = 0;
    for (int64_t i = 0; i < survey->bin_count && (double)survey->bins[i] <= bin; i++)
        largest = fmax(largest, norms[i]);
    return largest;
}

/* Looks for a rise after an octave or so on a level. A wavelet or a small aperture also makes the
 * values rise, but from the lowest frequencies on. */
static void find_onset(tlrs_aliasing *self, const tlrs_survey *survey, double spacing) {
    const double *norms = self->norms;
    self->level = self->peak = largest_up_to(survey, norms, INFINITY);
    for (int64_t i = 0; i < survey->bin_count; i++) {
        const double bin = (double)survey->bins[i],
                     level = largest_up_to(survey, norms, 0.65 * bin);
        if (2 * spacing * tlrs_bin_frequency(&survey->sampling, survey->bins[i]) < SLOWEST_WAVE ||
            level == 0 || norms[i] <= RISE * level ||
            RISE * largest_up_to(survey, norms, 0.35 * bin) < level)
            continue;
        while (norms[i - 1] > TLRS_MOST_SINGULAR_VALUE * level) i--;
        self->level = level;
        self->onset = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
        return;
    }
}

tlrs_status tlrs_aliasing_measure(tlrs_aliasing *aliasing, const tlrs_job *job, tlrs_error *err) {
    const tlrs_survey *survey = &job->loaded.kernel->survey;
    double spacing;
    TLRS_TRY(tlrs_job_agree(job, tlrs_slice_norms(&job->loaded, aliasing->norms, err), err));
    TLRS_TRY(tlrs_job_agree(job, tlrs_stations_spacing(&survey->receivers, &spacing, err), err));
    tlrs_ranks_max(&job->context->ranks, aliasing->norms, survey->bin_count);
    find_onset(aliasing, survey, spacing);
    int64_t strong = 0;
    for (int64_t i = 0; i < survey->bin_count; i++)
        if (aliasing->norms[i] >= aliasing->peak / 2)
            aliasing->sorted[strong++] = aliasing->norms[i];
    aliasing->usual = strong ? tlrs_quantile(aliasing->sorted, strong, 0.75) : 0;
    aliasing->measured = true;
    return TLRS_OK;
}

static void weaken(const tlrs_aliasing *self, tlrs_job *job, double level) {
    tlrs_loaded_kernel *loaded = &job->loaded;
    for (int64_t i = 0; i < loaded->packed.slice_count; i++) {
        const float gain = (float)(level / fmax(level, self->norms[loaded->slices[i]]));
        tlrs_device_transfer(job->device, self->gains + i, &gain, sizeof gain);
    }
    loaded->slice_gains = self->gains;
}

tlrs_status tlrs_aliasing_mend(tlrs_aliasing *aliasing, tlrs_job *job, double scale, bool *mended,
                               tlrs_error *err) {
    const tlrs_loaded_kernel *loaded = &job->loaded;
    *mended = false;
    if (aliasing->measured) return TLRS_OK;
    TLRS_TRY(tlrs_aliasing_measure(aliasing, job, err));
    const double size = fabs(scale);
    if (aliasing->onset == 0 || size * aliasing->level > TLRS_MOST_SINGULAR_VALUE) {
        *mended = size * aliasing->usual <= TLRS_MOST_SINGULAR_VALUE && size * aliasing->peak > 1 &&
                  size * aliasing->peak <= RISE;
        if (!*mended) return TLRS_OK;
        weaken(aliasing, job, JUST_BELOW_ONE / size);
        tlrs_note(
            job->context,
            "%s: at some frequencies R returns up to %.2f times what it gets, as a small error in "
            "the wavelet or the scale makes it do; those slices are weakened",
            loaded->kernel->name, size * aliasing->peak);
        return TLRS_OK;
    }
    weaken(aliasing, job, aliasing->level);
    *mended = true;
    tlrs_warn(job->context,
              "%s: R is aliased above %.3g Hz, which makes it up to %.2g times as strong as below, "
              "whatever "
              "the scale; those slices are weakened to match, and their part of the result is less "
              "reliable; for more, interpolate the stations",
              loaded->kernel->name, aliasing->onset, aliasing->peak / aliasing->level);
    return TLRS_OK;
}
