#!/usr/bin/env bash
# drover sweep, with a rank on each core:
#   sbatch [SLURM'S OPTIONS] jobs/slurm/sweep.sbatch --grid lr=0.1,0.01 --out DIR -- train FLAGS
#SBATCH --job-name=drover
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=32
#SBATCH --cpus-per-task=1
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append
set -euo pipefail

# Slurm runs a copy of this file, so it is asked where the original lies. A copy of your own needs
# DROVER_SCRIPTS, the folder that holds supervise.sh.
scripts=${DROVER_SCRIPTS:-$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sbatch.*|\1|p' | sed -n 1p)}
exec "$scripts/supervise.sh" sweep "$@"
