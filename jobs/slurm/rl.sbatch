#!/usr/bin/env bash
# drover rl. The learners are the first ranks, and have DROVER_LEARNER_CORES of the first node
# between them, which is a quarter of it unless set. Every other core has an actor. For learners on
# GPUs, add --gpus-per-node, since Slurm may put a job's --gpus on any of its nodes.
#   sbatch [SLURM'S OPTIONS] jobs/slurm/rl.sbatch --env NAME --out DIR [FLAGS]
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

learners=1
[[ ! " $* " =~ \ --learners[\ =]([0-9]+)\  ]] || learners=${BASH_REMATCH[1]}
tasks=$SLURM_NTASKS_PER_NODE
cores=${DROVER_LEARNER_CORES:-$((tasks / 4))}
[[ ! " $* " =~ \ --algorithm[\ =](a3c|es)\  ]] || cores=1 # Their work is all on the actors.
((cores >= learners)) || cores=$learners
if ((cores > learners && cores <= tasks && SLURM_NTASKS == tasks * SLURM_JOB_NUM_NODES)); then
  SLURM_HOSTFILE=$(mktemp)
  export SLURM_HOSTFILE DROVER_UNBOUND=1
  ranks=$((tasks - cores + learners))
  for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST"); do
    for ((rank = 0; rank < ranks; ++rank)); do echo "$node"; done
    ranks=$tasks
  done >"$SLURM_HOSTFILE"
  unset SLURM_NTASKS_PER_NODE
fi
exec "$scripts/supervise.sh" "${DROVER_RL_COMMAND:-rl}" "$@"
