/* The file that an output's name leads to, and what a new version inherits from the old one. */
#ifndef TLRS_IO_OUTPUT_TARGET_H
#define TLRS_IO_OUTPUT_TARGET_H

#include "core/pool.h"

#include <stdbool.h>

/* Follows symbolic links, even to a file that does not exist yet, so that replacing the target
 * leaves the links in place. Anything but a plain file is refused: a rename would destroy it. */
tlrs_status tlrs_output_target(tlrs_pool *pool, const char *path, const char **target,
                               tlrs_error *err);

/* Creates a file that will replace `target`, and gives its descriptor, or -1 with errno set. No one
 * may read it who may not read the target. `flags` are added to those of open(). */
int tlrs_output_create(const char *path, int flags, const char *target);

/* Gives an open file the mode, access list, group and owner of `target`, if that exists, as far as
 * the user and the file system are able to. */
void tlrs_output_inherit_access(int descriptor, const char *target);

/* Refuses to write that many more bytes of the output `path` if the disk that holds `place` plainly
 * has no room. Asking first spares other jobs a disk that a hopeless output has filled. */
tlrs_status tlrs_output_check_space(const char *path, const char *place, double bytes,
                                    tlrs_error *err);

/* Tells whether two names lead to one file, or would do so once it is made. */
bool tlrs_same_file(const char *path, const char *other);

/* Tells whether the name leads to that open file. */
bool tlrs_names_file(const char *path, int descriptor);

/* Gives TLRS_EIO, with a message for that error number. */
tlrs_status tlrs_output_refuse(const char *path, int cause, tlrs_error *err);

#endif
