#include "io/output/target.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MOST_LINKS = 40, ACCESS_LIST_BYTES = 8192 };
static const char ACCESS_LIST[] = "system.posix_acl_access";

tlrs_status tlrs_output_refuse(const char *path, int cause, tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EIO, "%s: cannot be written (%s); %s", path, strerror(cause),
                     cause == ENOENT ? "create its folder first"
                                     : "check the folder's permissions, free space and quota");
}

/* The length of the folder at the start of a path, with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Returns 0, or the number of the error. */
static int follow_links(const char *path, char end[PATH_MAX]) {
    char link[PATH_MAX];
    if (snprintf(end, PATH_MAX, "%s", path) >= PATH_MAX) return ENAMETOOLONG;
    for (int links = 0; links < MOST_LINKS; links++) {
        const ssize_t length = readlink(end, link, sizeof link);
        if (length < 0) return 0;
        const int kept = link[0] == '/' ? 0 : folder_length(end);
        if (kept + length >= PATH_MAX) return ENAMETOOLONG;
        memcpy(end + kept, link, (size_t)length);
        end[kept + length] = '\0';
    }
    return ELOOP;
}

tlrs_status tlrs_output_target(tlrs_pool *pool, const char *path, const char **target,
                               tlrs_error *err) {
    struct stat existing;
    char end[PATH_MAX];
    const bool exists = stat(path, &existing) == 0;
    if (!exists && errno != ENOENT) return tlrs_output_refuse(path, errno, err);
    if (exists && !S_ISREG(existing.st_mode))
        return TLRS_FAIL(err, TLRS_EIO, "%s: is %s; name a plain file as the output", path,
                         S_ISDIR(existing.st_mode) ? "a folder" : "a device or a pipe");
    const int cause = follow_links(path, end);
    if (cause) return tlrs_output_refuse(path, cause, err);
    *target = tlrs_pool_format(pool, err, "%s", end);
    return *target ? TLRS_OK : TLRS_ENOMEM;
}

static void inherit_access(int descriptor, const char *target, mode_t added_bits) {
    struct stat old;
    char list[ACCESS_LIST_BYTES];
    if (stat(target, &old) != 0) return;
    mode_t mode = (old.st_mode & ACCESSPERMS) | added_bits;
    /* Where the group cannot be kept, the new group gets no more than everyone had. */
    if (fchown(descriptor, old.st_uid, old.st_gid) != 0 &&
        fchown(descriptor, (uid_t)-1, old.st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    const ssize_t length = getxattr(target, ACCESS_LIST, list, sizeof list);
    if (length > 0)
        fsetxattr(descriptor, ACCESS_LIST, list, (size_t)length, 0);
    else
        fremovexattr(descriptor, ACCESS_LIST);
    fchmod(descriptor, mode);
}

void tlrs_output_inherit_access(int descriptor, const char *target) {
    inherit_access(descriptor, target, 0);
}

int tlrs_output_create(const char *path, int flags, const char *target) {
    const mode_t private_mode = S_IRUSR | S_IWUSR;
    const int descriptor = open(path, flags | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
                                access(target, F_OK) == 0 ? private_mode : DEFFILEMODE);
    if (descriptor >= 0) inherit_access(descriptor, target, private_mode);
    return descriptor;
}

tlrs_status tlrs_output_check_space(const char *path, const char *place, double bytes,
                                    tlrs_error *err) {
    struct statvfs disk;
    if (statvfs(place, &disk) != 0 || disk.f_blocks == 0) return TLRS_OK;
    const double free_bytes = (double)disk.f_bfree * (double)disk.f_frsize;
    if (bytes <= free_bytes) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EIO,
                     "%s: cannot be written (%s), as it needs %.3g GB more and %.3g GB are free; "
                     "make the job smaller or use a larger disk",
                     path, strerror(ENOSPC), 1e-9 * bytes, 1e-9 * free_bytes);
}

static bool same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A file that does not exist yet is known by its folder and its name in it. */
static bool find_place(const char *path, struct stat *folder, char name[PATH_MAX]) {
    char end[PATH_MAX];
    if (follow_links(path, end) != 0) return false;
    const int length = folder_length(end);
    snprintf(name, PATH_MAX, "%s", end + length);
    end[length] = '\0';
    return stat(length ? end : ".", folder) == 0;
}

bool tlrs_same_file(const char *path, const char *other) {
    struct stat first, second;
    char first_name[PATH_MAX], second_name[PATH_MAX];
    if (strcmp(path, other) == 0) return true;
    if (stat(path, &first) == 0) return stat(other, &second) == 0 && same_inode(&first, &second);
    return find_place(path, &first, first_name) && find_place(other, &second, second_name) &&
           same_inode(&first, &second) && strcmp(first_name, second_name) == 0;
}

bool tlrs_names_file(const char *path, int descriptor) {
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(descriptor, &opened) == 0 &&
           same_inode(&named, &opened);
}
