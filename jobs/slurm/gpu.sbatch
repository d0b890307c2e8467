#!/usr/bin/env bash
# drover train or run on GPU nodes. Each has a worker for each of its tasks, so ask for as many tasks as
# GPUs, and a server beside them. With DROVER_SERVER_NODES=N, the first N nodes only serve instead.
#   sbatch [SLURM'S OPTIONS] jobs/slurm/gpu.sbatch --data PATH --out DIR [FLAGS]
#   sbatch [SLURM'S OPTIONS] jobs/slurm/gpu.sbatch run --out DIR [FLAGS] -- python train.py
#SBATCH --job-name=drover
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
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

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
ranks=$SLURM_NTASKS_PER_NODE
layout=()
if [[ -n ${DROVER_SERVER_NODES:-} ]]; then
  if ((DROVER_SERVER_NODES < 1 || DROVER_SERVER_NODES >= ${#nodes[@]})); then
    echo "DROVER_SERVER_NODES is $DROVER_SERVER_NODES, of ${#nodes[@]} nodes; leave some to serve and some to work" >&2
    exit 2
  fi
  layout=(--servers "hosts:$DROVER_SERVER_NODES")
elif [[ ! " $* " =~ \ --(sync[\ =]allreduce|servers[\ =]colocated)\  ]]; then
  ((++ranks))
  export DROVER_UNBOUND=1
fi

SLURM_HOSTFILE=$(mktemp)
export SLURM_HOSTFILE
for node in "${nodes[@]}"; do
  for ((rank = 0; rank < ranks; ++rank)); do echo "$node"; done
done >"$SLURM_HOSTFILE"
unset SLURM_NTASKS_PER_NODE
job=train
[[ ${1:-} != @(run|tasks) ]] || { job=$1; shift; }
exec "$scripts/supervise.sh" "$job" --device cuda "${layout[@]}" "$@"
