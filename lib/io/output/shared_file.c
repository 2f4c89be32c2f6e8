/* On a tmpfs, write() holds the file's lock while it finds and fills small pages, so threads gain
 * nothing. There the values are stored through a mapping, in huge pages. A network's file system is
 * never mapped: it would read each page first, and could report a failure only by a signal. */
#include "io/output/shared_file.h"

#include "core/context.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };
/* The advice of Linux 5.14 and 6.1, which the C library may not name. Older kernels refuse it. */
enum { POPULATE_WRITE = 23, COLLAPSE = 25 };

/* The size of the tmpfs that holds the file, or 0. */
static int64_t memory_disk_bytes(int descriptor) {
    struct statfs disk;
    if (fstatfs(descriptor, &disk) != 0 || disk.f_type != TMPFS_MAGIC) return 0;
    return (int64_t)disk.f_blocks * disk.f_bsize;
}

bool tlrs_file_is_in_memory(int descriptor) {
    return memory_disk_bytes(descriptor) > 0;
}

/* The mapping covers all that the file can grow to, which a limit on addresses could not afford. */
static void make_mapping(tlrs_shared_file *file) {
    const int64_t bytes = memory_disk_bytes(file->descriptor);
    if (bytes == 0 || tlrs_spare_address_space() < INT64_MAX) return;
    char *reserved =
        mmap(NULL, (size_t)bytes + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED) return;
    file->reserved = reserved;
    file->mapping_bytes = bytes;
    char *mapping = mmap(reserved + (-(uintptr_t)reserved & (HUGE_PAGE - 1)), (size_t)bytes,
                         PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file->descriptor, 0);
    if (mapping != MAP_FAILED) file->mapping = mapping;
}

bool tlrs_shared_file_open(const tlrs_file_key *key, tlrs_shared_file *file) {
    struct stat about;
    uint64_t token;
    const int descriptor = open(key->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0) return false;
    if (pread(descriptor, &token, sizeof token, 0) != sizeof token || token != key->token ||
        fstat(descriptor, &about) != 0) {
        close(descriptor);
        return false;
    }
    *file = (tlrs_shared_file){
        .key = *key,
        .descriptor = descriptor,
        .block_bytes = tlrs_round_up(tlrs_max(1, about.st_blksize), sysconf(_SC_PAGESIZE))};
    make_mapping(file);
    return true;
}

void tlrs_shared_file_close(tlrs_shared_file *file) {
    if (file->reserved) munmap(file->reserved, (size_t)file->mapping_bytes + HUGE_PAGE);
    close(file->descriptor);
}

/* Only a range that has a page can be collapsed into a huge one. Populating then finds a full disk,
 * which a store would meet as SIGBUS. */
tlrs_span tlrs_shared_file_map(const tlrs_shared_file *file, tlrs_span bytes) {
    const int64_t first = tlrs_round_up(bytes.first, HUGE_PAGE),
                  end = tlrs_min(bytes.first + bytes.count, file->mapping_bytes) / HUGE_PAGE *
                        HUGE_PAGE;
    if (!file->mapping || first >= end) return (tlrs_span){0};
    for (int64_t at = first; at < end; at += HUGE_PAGE) fallocate(file->descriptor, 0, at, 1);
    madvise(file->mapping + first, (size_t)(end - first), COLLAPSE);
    return madvise(file->mapping + first, (size_t)(end - first), POPULATE_WRITE) == 0
               ? (tlrs_span){first, end - first}
               : (tlrs_span){0};
}

/* The pages stay in the file, and no longer count as this process's memory. */
void tlrs_shared_file_unmap(const tlrs_shared_file *file, tlrs_span mapped) {
    if (mapped.count > 0)
        madvise(file->mapping + mapped.first, (size_t)mapped.count, MADV_DONTNEED);
}
