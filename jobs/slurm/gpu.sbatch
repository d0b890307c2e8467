#!/usr/bin/env bash
# drover train on GPU nodes. The first DROVER_SERVER_NODES (1) only serve, and each of the others has
# a worker for each of its tasks, so ask for as many tasks as GPUs:
#   sbatch [SLURM'S OPTIONS] jobs/slurm/gpu.sbatch --data PATH --out DIR [FLAGS]
#SBATCH --job-name=drover
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Slurm runs a copy of this file, so it is asked where the original lies. A copy of your own needs
# DROVER_SCRIPTS, the folder that holds supervise.sh.
scripts=${DROVER_SCRIPTS:-$(scontrol show job "$SLURM_JOB_ID" | sed -n 's|^ *Command=\(.*\)/[^/]*\.sbatch.*|\1|p' | sed -n 1p)}

servers=${DROVER_SERVER_NODES:-1}
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
if ((servers < 1 || servers >= ${#nodes[@]})); then
  echo "DROVER_SERVER_NODES is $servers, of ${#nodes[@]} nodes; leave some to serve and some to work" >&2
  exit 2
fi

SLURM_HOSTFILE=$(mktemp)
export SLURM_HOSTFILE
{
  printf '%s\n' "${nodes[@]:0:servers}"
  for node in "${nodes[@]:servers}"; do
    for ((task = 0; task < SLURM_NTASKS_PER_NODE; ++task)); do echo "$node"; done
  done
} >"$SLURM_HOSTFILE"
unset SLURM_NTASKS_PER_NODE
exec "$scripts/supervise.sh" train --device cuda --servers "$servers" "$@"
