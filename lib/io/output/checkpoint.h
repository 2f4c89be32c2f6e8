/* An output whose finished part outlives the job, so that another run can go on with it.
 *
 * HDF5's metadata do not survive a crash, so they are kept apart. Each run builds the file's
 * skeleton anew, in a sparse file without a name, by the same calls. The values of the large
 * datasets, the regions, go straight to their final offsets in the partial file, and a journal
 * holds the job's notes on how far it has come. Committing copies the skeleton around the regions.
 *
 * Only rank 0 has a checkpoint. The functions for jobs accept NULL, which saves nothing. */
#ifndef TLRS_IO_OUTPUT_CHECKPOINT_H
#define TLRS_IO_OUTPUT_CHECKPOINT_H

#include "core/context.h"
#include "io/output/shared_file.h"

#define TLRS_IDENTITY_ATTRIBUTE "job_identity"

typedef struct tlrs_checkpoint tlrs_checkpoint;

/* The files that a checkpoint keeps beside its output's target, and removes when it ends. */
typedef struct {
    const char *journal, *partial;
    const char *earlier; /* The partial file of an earlier job waits here while a new job runs. */
} tlrs_checkpoint_files;

tlrs_status tlrs_checkpoint_name_files(tlrs_pool *pool, const char *target,
                                       tlrs_checkpoint_files *files, tlrs_error *err);

/* Locks the output against other jobs. `identity` is words NAME=VALUE, equal for two runs only if
 * they give the same result. With `resume`, the progress of another identity is refused, and
 * *finished tells whether the output is already there. The context and the texts must outlive the
 * pool. */
tlrs_status tlrs_checkpoint_open(tlrs_pool *pool, const tlrs_context *context, const char *output,
                                 const char *identity, bool resume, tlrs_checkpoint **checkpoint,
                                 bool *finished, tlrs_error *err);

/* Whether a job of this identity made the output. Warns if another did. */
bool tlrs_output_is_finished(const tlrs_context *context, const char *output, const char *identity);

/* Comes before the pool's release. Keeps the progress of a job that was stopped, or that failed
 * under `resume`, and tells whether there is any. Any other job that did not finish leaves the
 * progress that it found. */
bool tlrs_checkpoint_close(tlrs_checkpoint *checkpoint, tlrs_status outcome);

/* For jobs. */

/* Records that all values written so far are final. It does not wait for the disk. */
tlrs_status tlrs_checkpoint_save(tlrs_checkpoint *checkpoint, const void *note, int64_t bytes,
                                 tlrs_error *err);

/* Gives the earlier runs' notes in turn, and false after the last, leaving *note as it is. A
 * note may gain members at its end, which an older one does not fill. */
bool tlrs_checkpoint_recall(tlrs_checkpoint *checkpoint, void *note, int64_t bytes);

/* Likewise, but the same note is then given again. */
bool tlrs_checkpoint_peek(const tlrs_checkpoint *checkpoint, void *note, int64_t bytes);

/* Whether the next note has exactly this size, which tells two kinds of notes apart. */
bool tlrs_checkpoint_has_note(const tlrs_checkpoint *checkpoint, int64_t bytes);

/* Lets this and other processes open the partial file, to write the values of its regions. Those of
 * other processes must be synced before a note counts them, and before the commit. */
tlrs_status tlrs_checkpoint_share(tlrs_checkpoint *checkpoint, tlrs_file_key *key, tlrs_error *err);

/* For the HDF5 writer. */

bool tlrs_checkpoint_covers(const tlrs_checkpoint *checkpoint, const char *path);
const char *tlrs_checkpoint_identity(const tlrs_checkpoint *checkpoint);

/* Starts to write. The progress of an earlier run is set aside, unless it is being resumed. */
tlrs_status tlrs_checkpoint_begin(tlrs_checkpoint *checkpoint, tlrs_error *err);

/* The size that the next region had in the earlier runs, or 0. */
int64_t tlrs_checkpoint_next_region(const tlrs_checkpoint *checkpoint);

/* Reserves its space on the disk. Regions must come in the earlier runs' order. */
tlrs_status tlrs_checkpoint_add_region(tlrs_checkpoint *checkpoint, tlrs_span region,
                                       tlrs_error *err);

tlrs_status tlrs_checkpoint_write(tlrs_checkpoint *checkpoint, int64_t offset, const void *data,
                                  int64_t bytes, tlrs_error *err);

/* `skeleton` is the descriptor of the closed HDF5 file. Gives the output its name. */
tlrs_status tlrs_checkpoint_commit(tlrs_checkpoint *checkpoint, int skeleton, tlrs_error *err);

#endif
