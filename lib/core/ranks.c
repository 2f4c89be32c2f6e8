#include "core/ranks.h"

#include "core/launcher.h"
#include "core/numeric.h"

#include <limits.h>
#include <mpi.h>
#include <omp.h>
#include <sched.h>
#include <string.h>

enum { LONGEST_MESSAGE = 1 << 27 }; /* elements; well below MPI's 32-bit counts */
enum { BLOCKING_TAG, EXCHANGE_TAG, DISPATCH_TAG };

static MPI_Comm communicator(const tlrs_ranks *ranks) {
    return MPI_Comm_f2c((MPI_Fint)ranks->handle);
}

static int piece(int64_t done, int64_t count) {
    return (int)tlrs_max(0, tlrs_min(count - done, LONGEST_MESSAGE));
}

static void adopt(tlrs_ranks *ranks, MPI_Comm comm) {
    ranks->handle = MPI_Comm_c2f(comm);
    MPI_Comm_rank(comm, &ranks->rank);
    MPI_Comm_size(comm, &ranks->size);
}

/* OMP_PROC_BIND and OMP_PLACES pin the main thread to one place before main() starts, so its own
 * affinity then says nothing of the others. */
static cpu_set_t own_cores(void) {
    cpu_set_t cores;
    int listed[CPU_SETSIZE];
    CPU_ZERO(&cores);
    sched_getaffinity(0, sizeof cores, &cores);
    for (int place = 0; place < omp_get_num_places(); place++) {
        const int count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE) continue;
        omp_get_place_proc_ids(place, listed);
        for (int i = 0; i < count; i++) CPU_SET(listed[i], &cores);
    }
    return cores;
}

void tlrs_ranks_adopt(int64_t handle, tlrs_ranks *ranks) {
    cpu_set_t cores = own_cores();
    MPI_Comm node;
    *ranks = (tlrs_ranks){0};
    adopt(ranks, MPI_Comm_f2c((MPI_Fint)handle));
    MPI_Comm_split_type(communicator(ranks), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &ranks->node_rank);
    MPI_Comm_size(node, &ranks->node_size);
    MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, node);
    ranks->node_cores = CPU_COUNT(&cores);
    MPI_Comm_free(&node);
}

tlrs_status tlrs_ranks_start(tlrs_ranks *world, tlrs_error *err) {
    const cpu_set_t cores = own_cores();
    *world = (tlrs_ranks){.size = 1, .node_size = 1, .node_cores = CPU_COUNT(&cores)};
    /* MPI_Init takes a third of a second, can abort on a bare machine, and works only once in a
     * Slurm task, so a single rank goes without. */
    if (!tlrs_launcher_find().has_mpi) return TLRS_OK;

    int provided;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS)
        return TLRS_FAIL(err, TLRS_EIO, "MPI did not start; launch with mpirun or srun --mpi=pmix");
    tlrs_ranks_adopt(MPI_Comm_c2f(MPI_COMM_WORLD), world);
    return TLRS_OK;
}

void tlrs_ranks_stop(tlrs_ranks *world) {
    int started;
    MPI_Initialized(&started);
    if (started) MPI_Finalize();
    *world = tlrs_ranks_alone(world);
}

tlrs_ranks tlrs_ranks_alone(const tlrs_ranks *ranks) {
    tlrs_ranks alone = *ranks;
    alone.rank = 0;
    alone.size = 1;
    return alone;
}

static void free_communicator(void *comm) {
    int ended; /* A host program may end MPI before it closes a kernel. */
    MPI_Finalized(&ended);
    if (!ended && *(MPI_Comm *)comm != MPI_COMM_NULL) MPI_Comm_free(comm);
}

static tlrs_status own_communicator(tlrs_pool *pool, MPI_Comm **comm, tlrs_error *err) {
    TLRS_ALLOC(pool, *comm, 1, err);
    **comm = MPI_COMM_NULL;
    return tlrs_pool_defer(pool, free_communicator, *comm, err);
}

tlrs_status tlrs_ranks_split(tlrs_pool *pool, const tlrs_ranks *ranks, int colour,
                             tlrs_ranks *group, tlrs_error *err) {
    *group = *ranks;
    if (ranks->size == 1) return TLRS_OK;
    MPI_Comm *comm = NULL;
    TLRS_TRY(tlrs_agree(ranks, own_communicator(pool, &comm, err), err));
    MPI_Comm_split(communicator(ranks), colour, ranks->rank, comm);
    adopt(group, *comm);
    return TLRS_OK;
}

tlrs_status tlrs_ranks_check_running(tlrs_error *err) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "Open MPI";
    int started, ended;
#ifdef OPEN_MPI /* Another MPI in the process may answer our calls, and has other handles. */
    MPI_Get_library_version(version, &(int){0});
#endif
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (started && !ended && strstr(version, "Open MPI")) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE,
                     "{communicator}: the MPI that tlrseis was built with is not running; start it "
                     "first, and build the caller with the same one");
}

tlrs_status tlrs_ranks_join(tlrs_pool *pool, int64_t handle, tlrs_ranks *ranks, tlrs_error *err) {
    tlrs_ranks theirs;
    TLRS_TRY(tlrs_ranks_check_running(err));
    const MPI_Comm comm = MPI_Comm_f2c((MPI_Fint)handle);
    if (!comm || comm == MPI_COMM_NULL)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{communicator}: is null or freed; give a live one");
    tlrs_ranks_adopt(handle, &theirs);
    return tlrs_ranks_split(pool, &theirs, 0, ranks, err);
}

tlrs_status tlrs_ranks_with_key(const tlrs_ranks *ranks, uint64_t key, tlrs_rank_set *alike,
                                tlrs_error *err) {
    *alike = (tlrs_rank_set){.first = 0, .count = 1};
    if (ranks->size == 1) return TLRS_OK;
    tlrs_pool scratch = {0};
    uint64_t *keys = tlrs_pool_alloc(&scratch, ranks->size, sizeof *keys, err);
    const tlrs_status status = tlrs_agree(ranks, keys ? TLRS_OK : TLRS_ENOMEM, err);
    if (status == TLRS_OK) {
        MPI_Allgather(&key, 1, MPI_UINT64_T, keys, 1, MPI_UINT64_T, communicator(ranks));
        alike->count = 0;
        for (int rank = ranks->size - 1; rank >= 0; rank--)
            if (keys[rank] == key) *alike = (tlrs_rank_set){rank, alike->count + 1};
    }
    return tlrs_pool_finish(&scratch, status);
}

tlrs_status tlrs_ranks_first_failure(const tlrs_ranks *ranks, tlrs_status mine, tlrs_error *err) {
    if (mine == TLRS_OK) mine = tlrs_stop_check(ranks->stop, err);
    if (ranks->size == 1) return mine;
    int culprit = mine == TLRS_OK ? INT_MAX : ranks->rank;
    MPI_Allreduce(MPI_IN_PLACE, &culprit, 1, MPI_INT, MPI_MIN, communicator(ranks));
    if (culprit == INT_MAX) return TLRS_OK;
    tlrs_ranks_broadcast(ranks, culprit, err, sizeof *err);
    return err->status;
}

/* Not MPI_Allreduce, which may round differently on each rank: ranks branch on these values. */
static void reduce(const tlrs_ranks *ranks, MPI_Op operation, double *values, int64_t count) {
    if (ranks->size == 1) return;
    for (int64_t done = 0; done < count; done += LONGEST_MESSAGE)
        MPI_Reduce(ranks->rank == 0 ? MPI_IN_PLACE : values + done, values + done,
                   piece(done, count), MPI_DOUBLE, operation, 0, communicator(ranks));
    tlrs_ranks_broadcast(ranks, 0, values, count * (int64_t)sizeof *values);
}

void tlrs_ranks_sum(const tlrs_ranks *ranks, double *values, int64_t count) {
    reduce(ranks, MPI_SUM, values, count);
}

void tlrs_ranks_max(const tlrs_ranks *ranks, double *values, int64_t count) {
    reduce(ranks, MPI_MAX, values, count);
}

void tlrs_ranks_broadcast(const tlrs_ranks *ranks, int root, void *data, int64_t bytes) {
    if (ranks->size == 1) return;
    for (int64_t done = 0; done < bytes; done += LONGEST_MESSAGE)
        MPI_Bcast((char *)data + done, piece(done, bytes), MPI_BYTE, root, communicator(ranks));
}

void tlrs_ranks_send(const tlrs_ranks *ranks, int to, const void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += LONGEST_MESSAGE)
        MPI_Send((const char *)data + done, piece(done, bytes), MPI_BYTE, to, BLOCKING_TAG,
                 communicator(ranks));
}

void tlrs_ranks_receive(const tlrs_ranks *ranks, int from, void *data, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += LONGEST_MESSAGE)
        MPI_Recv((char *)data + done, piece(done, bytes), MPI_BYTE, from, BLOCKING_TAG,
                 communicator(ranks), MPI_STATUS_IGNORE);
}

void tlrs_ranks_dispatch(const tlrs_ranks *ranks, int to, const void *data, int64_t bytes,
                         tlrs_dispatch *dispatch) {
    MPI_Request request;
    MPI_Isend(data, (int)bytes, MPI_BYTE, to, DISPATCH_TAG, communicator(ranks), &request);
    *dispatch = (tlrs_dispatch){true, MPI_Request_c2f(request)};
}

bool tlrs_dispatch_is_done(tlrs_dispatch *dispatch) {
    if (!dispatch->pending) return true;
    MPI_Request request = MPI_Request_f2c((MPI_Fint)dispatch->handle);
    int done;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    dispatch->pending = !done;
    return done;
}

bool tlrs_ranks_collect(const tlrs_ranks *ranks, int from, void *data, int64_t most_bytes) {
    MPI_Status about;
    int came;
    MPI_Iprobe(from == TLRS_ANY_RANK ? MPI_ANY_SOURCE : from, DISPATCH_TAG, communicator(ranks),
               &came, &about);
    if (came)
        MPI_Recv(data, (int)most_bytes, MPI_BYTE, about.MPI_SOURCE, DISPATCH_TAG,
                 communicator(ranks), MPI_STATUS_IGNORE);
    return came;
}

void tlrs_ranks_exchange(const tlrs_ranks *ranks, const float *send, const int64_t *send_start,
                         float *receive, const int64_t *receive_start) {
    const int me = ranks->rank;
    memcpy(receive + receive_start[me], send + send_start[me],
           (size_t)(send_start[me + 1] - send_start[me]) * sizeof *send);
    for (int shift = 1; shift < ranks->size; shift++) {
        const int to = (me + shift) % ranks->size, from = (me - shift + ranks->size) % ranks->size;
        const int64_t out = send_start[to + 1] - send_start[to];
        const int64_t in = receive_start[from + 1] - receive_start[from];
        for (int64_t done = 0; done < out || done < in; done += LONGEST_MESSAGE)
            MPI_Sendrecv(send + send_start[to] + tlrs_min(done, out), piece(done, out), MPI_FLOAT,
                         done < out ? to : MPI_PROC_NULL, EXCHANGE_TAG,
                         receive + receive_start[from] + tlrs_min(done, in), piece(done, in),
                         MPI_FLOAT, done < in ? from : MPI_PROC_NULL, EXCHANGE_TAG,
                         communicator(ranks), MPI_STATUS_IGNORE);
    }
}
