#!/usr/bin/env bash
# In a bundle from bundle.sh: checks this machine's GPUs. --help lists the arguments.
set -euo pipefail
root=$(cd "$(dirname "$(readlink -f "$0")")/../.." && pwd)
# shellcheck source=jobs/setup.sh
source "$root/jobs/setup.sh"
[[ -x $root/bin/drover ]] || { say "This runs inside a bundle; benchmarks/gpu/bundle.sh makes one."; exit 2; }

allow_local_mpi
have nvcc || PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
exec "${PYTHON:-python3}" "$root/benchmarks/gpu/check.py" "$@"
