#!/usr/bin/env bash
# Installs what is missing, builds build/drover, and trains on Fashion-MNIST with one server and
# two workers. Arguments go to `drover train`; RANKS sets the number of ranks.
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/setup.sh"

missing=()
need_tools
need_fashion_mnist
configure_and_build release build

allow_local_mpi
command=(mpirun -n "${RANKS:-3}" "$DROVER_ROOT/build/drover" train
  --data "$FASHION_MNIST" --model "mlp:256,128" --epochs 10 "$@")
say "${command[*]}"
exec "${command[@]}"
