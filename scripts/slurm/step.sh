#!/usr/bin/env bash
# Runs one program as a Slurm job, and queues it again when it stops with its progress saved.
#   sbatch [OPTION]... step.sh PROGRAM ARGUMENT... --resume
#   sbatch --array=0-7 step.sh --parts 8 STEM tlr-compress SLICES --resume   # writes STEM-I.tlr
# TLRS_MPI is srun's --mpi [pmix]. TLRS_MOST_REQUEUES bounds the new attempts [50].
#SBATCH --requeue
#SBATCH --signal=USR1@60
#SBATCH --open-mode=append
set -u

job=$SLURM_JOB_ID
# One task of an array has the number of the whole array, and must be named by its index. Any other
# job goes by its own number, since it may have inherited these variables from an array's task.
[[ $job != "${SLURM_ARRAY_JOB_ID:-}" ]] || job+=_$SLURM_ARRAY_TASK_ID
if [[ $1 == --parts ]]; then
    part=${SLURM_ARRAY_TASK_ID:?is not set, so submit --parts with sbatch --array}
    set -- "${@:4}" --part "$part/$2" -o "$3-$part.tlr"
fi

# Unless srun is told the number of tasks, it starts as many as fit.
tasks=${SLURM_NTASKS:-$((${SLURM_JOB_NUM_NODES:-1} * ${SLURM_NTASKS_PER_NODE:-1}))}
mpi=${TLRS_MPI:-pmix} cpus=1
((tasks > 1)) || mpi=none cpus=${SLURM_CPUS_ON_NODE:-1}
# With --kill-on-bad-exit, the first rank to stop would turn the others' status 75 into a kill.
srun --mpi="$mpi" --ntasks="$tasks" --cpus-per-task="${SLURM_CPUS_PER_TASK:-$cpus}" \
    --kill-on-bad-exit=0 --wait=10 "$@"
status=$?

# A job that is being cancelled or preempted also gives 75, but is no longer running.
if ((status == 75)) && [[ $(squeue --noheader --format=%T --jobs="$job") == RUNNING ]]; then
    if ((${SLURM_RESTART_COUNT:-0} < ${TLRS_MOST_REQUEUES:-50})) && scontrol requeue "$job"; then
        echo "job $job is queued again" >&2
    else
        echo "job $job was not queued again; submit it again to go on" >&2
    fi
fi
exit "$status"
