#include "core/launcher.h"

#include <stdlib.h>
#include <unistd.h>

static int number_in(const char *variable, int otherwise) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* Under `srun --pty`, the task leads the terminal's session. An interactive shell gives each
 * command a process group of its own, while a script that only wraps the program does not. */
static bool is_typed_in_slurm_shell(void) {
    return getenv("SLURM_PTY_PORT") && getsid(0) == number_in("SLURM_TASK_PID", -1) &&
           getpgrp() != getsid(0);
}

static tlrs_launcher with_mpi(int task, int task_count) {
    return (tlrs_launcher){.task = task, .task_count = task_count, .has_mpi = task_count > 1};
}

tlrs_launcher tlrs_launcher_find(void) {
    const tlrs_launcher alone = {.task_count = 1};
    const int step_tasks = number_in("SLURM_STEP_NUM_TASKS", 0);
    if (getenv("OMPI_COMM_WORLD_SIZE"))
        return with_mpi(number_in("OMPI_COMM_WORLD_RANK", 0), number_in("OMPI_COMM_WORLD_SIZE", 1));
    if (is_typed_in_slurm_shell()) return alone;
    if (getenv("PMI_SIZE")) return with_mpi(number_in("PMI_RANK", 0), number_in("PMI_SIZE", 1));
    /* PMIx does not say how many ranks there are. Outside Slurm, only MPI can find that out. */
    if (getenv("PMIX_RANK"))
        return with_mpi(number_in("PMIX_RANK", 0),
                        step_tasks ? step_tasks : number_in("SLURM_NTASKS", 2));
    if (step_tasks < 2) return alone;
    return (tlrs_launcher){.task = number_in("SLURM_PROCID", 0), .task_count = step_tasks};
}
