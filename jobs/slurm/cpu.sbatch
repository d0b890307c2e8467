#!/usr/bin/env bash
# drover train or run on CPU nodes, each with one server and the rest workers:
#   sbatch [SLURM'S OPTIONS] jobs/slurm/cpu.sbatch --data PATH --out DIR [FLAGS]
#   sbatch [SLURM'S OPTIONS] jobs/slurm/cpu.sbatch run|tasks --out DIR [FLAGS] -- python train.py
#SBATCH --job-name=drover
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail

# Slurm runs a copy of this file, so it is asked where the original lies. A copy of your own needs
# DROVER_SCRIPTS, the folder that holds supervise.sh.
scripts=${DROVER_SCRIPTS:-$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sbatch.*|\1|p' | sed -n 1p)}
job=train
[[ ${1:-} != @(run|tasks) ]] || { job=$1; shift; }
exec "$scripts/supervise.sh" "$job" --device cpu "$@"
