/* How this process was started, as the variables of mpirun and srun tell it. */
#ifndef TLRS_CORE_LAUNCHER_H
#define TLRS_CORE_LAUNCHER_H

#include <stdbool.h>

typedef struct {
    int task, task_count; /* among the copies that were started together */
    bool has_mpi;         /* There are several copies, and MPI can join them. */
} tlrs_launcher;

/* A command that is typed into an interactive shell is alone, however the shell was started. */
tlrs_launcher tlrs_launcher_find(void);

#endif
