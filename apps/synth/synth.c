#include "synth/synth.h"

#include "io/output/target.h"
#include "synth/stream.h"
#include "synth/streamer.h"
#include "synth/truths.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    tlrs_slice_writer *slices[TLRS_MOST_SLICE_FILES];
    tlrs_truth_files truths;
} output_files;

static void remove_if_empty(void *folder) {
    rmdir(folder);
}

/* Makes missing parents too. The folder itself goes again with the pool if it is left empty; its
 * parents stay, since other parts of a job array may be about to use them. */
static tlrs_status make_folder(tlrs_pool *pool, const char *folder, tlrs_error *err) {
    char *path = tlrs_pool_format(pool, err, "%s/", folder);
    if (!path) return TLRS_ENOMEM;
    struct stat found;
    if (stat(path, &found) == 0) return TLRS_OK;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const int cause = mkdir(path, 0777) == 0 ? 0 : errno;
        if (cause && !(stat(path, &found) == 0 && S_ISDIR(found.st_mode)))
            return TLRS_FAIL(err, TLRS_EIO,
                             "%s: cannot be made a folder (%s); give another with -o", path,
                             strerror(cause));
        *slash = '/';
    }
    return tlrs_pool_defer(pool, remove_if_empty, path, err);
}

static tlrs_status begin_outputs(tlrs_pool *pool, const tlrs_context *context,
                                 const tlrs_scene *scene, output_files *files, tlrs_error *err) {
    const tlrs_survey *survey = &scene->survey;
    const double bytes = (double)(survey->sources.count * survey->receivers.count) *
                         (double)(survey->bin_count * scene->earth->slice_file_count) *
                         sizeof(tlrs_c32);
    TLRS_TRY(make_folder(pool, scene->job.folder, err));
    TLRS_TRY(tlrs_output_check_space(scene->job.folder, scene->job.folder, bytes, err));
    for (int i = 0; i < scene->earth->slice_file_count; i++) {
        const char *path = tlrs_pool_format(pool, err, "%s/%s", scene->job.folder,
                                            scene->earth->slice_files[i].name);
        if (!path) return TLRS_ENOMEM;
        TLRS_TRY(
            tlrs_slice_writer_create(pool, context, path, &scene->survey, &files->slices[i], err));
    }
    return tlrs_truths_write(pool, context, scene, &files->truths, err);
}

static tlrs_status commit_outputs(const tlrs_scene *scene, const output_files *files,
                                  tlrs_error *err) {
    for (int i = 0; i < scene->earth->slice_file_count; i++)
        TLRS_TRY(tlrs_slice_writer_commit(files->slices[i], err));
    for (int i = 0; i < files->truths.count; i++)
        TLRS_TRY(tlrs_gather_writer_commit(files->truths.writers[i], err));
    return TLRS_OK;
}

static tlrs_synth_summary summarize(const tlrs_context *context, const tlrs_scene *scene) {
    const tlrs_survey *survey = &scene->survey;
    const int64_t values = survey->sources.count * survey->receivers.count * survey->bin_count;
    const tlrs_synth_summary summary = {survey->sources.count, survey->receivers.count,
                                        survey->bin_count, scene->central_receiver,
                                        values * (int64_t)sizeof(tlrs_c32)};
    tlrs_note(
        context, "%s: %lld sources, %lld receivers, %lld slices from %.4g to %.4g Hz, %.1f MB",
        scene->earth->name, (long long)summary.sources, (long long)summary.receivers,
        (long long)summary.frequencies, tlrs_bin_frequency(&survey->sampling, survey->bins[0]),
        tlrs_bin_frequency(&survey->sampling, survey->bins[survey->bin_count - 1]),
        1e-6 * (double)summary.dense_bytes * scene->earth->slice_file_count);
    return summary;
}

static tlrs_status tow_streamer(tlrs_pool *pool, const tlrs_context *context,
                                const tlrs_synth_job *job, tlrs_synth_summary *summary,
                                tlrs_error *err) {
    tlrs_streamer_survey survey;
    TLRS_TRY(tlrs_streamer_lay_out(pool, job, &survey, err));
    *summary = (tlrs_synth_summary){survey.stations.count, survey.stations.count,
                                    .central_receiver = survey.central};
    if (context->ranks.rank > 0) return TLRS_OK;
    TLRS_TRY(make_folder(pool, job->folder, err));
    return tlrs_streamer_write(context, &survey, err);
}

static tlrs_status synthesize(tlrs_pool *pool, const tlrs_context *context,
                              const tlrs_synth_job *job, tlrs_synth_summary *summary,
                              tlrs_error *err) {
    const tlrs_ranks *ranks = &context->ranks;
    const bool writes = ranks->rank == 0;
    if (job->earth == TLRS_EARTH_STREAMER)
        return tlrs_agree(ranks, tow_streamer(pool, context, job, summary, err), err);
    TLRS_TRY(tlrs_streamer_refuse_options(job, err));
    tlrs_scene *scene = tlrs_pool_alloc(pool, 1, sizeof *scene, err); /* outlives the writers */
    output_files files = {0};
    TLRS_TRY(
        tlrs_agree(ranks, scene ? tlrs_scene_lay_out(pool, job, scene, err) : TLRS_ENOMEM, err));
    *summary = summarize(context, scene);
    TLRS_TRY(tlrs_agree(ranks, writes ? begin_outputs(pool, context, scene, &files, err) : TLRS_OK,
                        err));
    for (int i = 0; i < scene->earth->slice_file_count; i++)
        TLRS_TRY(tlrs_stream_slices(context, scene, i, files.slices[i], err));
    return tlrs_agree(ranks, writes ? commit_outputs(scene, &files, err) : TLRS_OK, err);
}

tlrs_status tlrs_synthesize(const tlrs_context *context, const tlrs_synth_job *job,
                            tlrs_synth_summary *summary, tlrs_error *err) {
    tlrs_pool scratch = {0};
    return tlrs_pool_finish(&scratch, synthesize(&scratch, context, job, summary, err));
}
