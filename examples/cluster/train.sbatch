#!/usr/bin/env bash
# Trains under SLURM for as many time limits as it takes: shortly before each, the program saves, and the job goes back
# into the queue. The program must take --logdir, have a SignalHook, and return its outcome's exit_code().
#
#   sbatch --ntasks=4 train.sbatch ./fashion_mnist_mpi --model cnn     one job of four workers
#   sbatch --array=0-9 train.sbatch ./train --seed '{task}'            ten jobs; {task} becomes the number of each
#   LOGDIR=runs/1234 sbatch --ntasks=2 train.sbatch ./fashion_mnist_mpi --model cnn     goes on with an earlier job's run
#
# Options given to sbatch outrank those below. Leave time after the signal for a step, an evaluation and a save, and
# for SLURM, which looks at the clock only twice a minute.
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

if [ $# -eq 0 ] || [ -z "${SLURM_JOB_ID:-}" ]; then
  echo "usage: sbatch [OPTION...] train.sbatch PROGRAM [ARGUMENT...]" >&2
  exit 2
fi

job=$SLURM_JOB_ID
logdir=${LOGDIR:-runs/$job}
if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
  # One task of an array has the array's own id as its SLURM_JOB_ID, and to requeue that would requeue them all.
  job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  logdir=${LOGDIR:-runs/$SLURM_ARRAY_JOB_ID}/$SLURM_ARRAY_TASK_ID
  set -- "${@//\{task\}/$SLURM_ARRAY_TASK_ID}"
fi
# Since SLURM 22.05, srun does not take this over from the job.
if [ -n "${SLURM_CPUS_PER_TASK:-}" ]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi

# The signal goes to the workers, not to this script. All of them then exit with 75, so the first to do so must not
# have the others killed; --wait still ends a job that has lost a worker. scancel ends this script too, so a job that
# was cancelled is not requeued.
srun --kill-on-bad-exit=0 --wait=120 "$@" --logdir "$logdir"
status=$?

if [ "$status" -eq 75 ]; then
  for pause in 1 10 30 0; do
    if scontrol requeue "$job"; then exit 75; fi
    sleep "$pause"
  done
  echo "job $job has saved, but could not be requeued; submit it again with LOGDIR=${logdir%/"${SLURM_ARRAY_TASK_ID:-}"}" >&2
fi
exit "$status"
