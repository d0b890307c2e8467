#!/usr/bin/env bash
# In a bundle from bundle.sh: builds the CUDA module with this machine's nvcc, then runs the GPU
# conformance suite, drover doctor and the benchmark. Arguments go to step_time.py.
set -euo pipefail
root=$(cd "$(dirname "$(readlink -f "$0")")/../.." && pwd)
# shellcheck source=jobs/setup.sh
source "$root/jobs/setup.sh"
fail() { echo "$*" >&2; exit 1; }

python=${PYTHON:-python3}
[[ -x $root/bin/drover ]] || fail "This runs inside a bundle; benchmarks/gpu/bundle.sh makes one."
for tool in nvcc cmake; do have $tool || fail "$tool is not on PATH; load its module."; done
"$python" -c 'import torch' || fail "Name a Python that has PyTorch in PYTHON."

say "Building the CUDA module"
version=$("$root/bin/drover" --version | awk 'NR == 1 { print $2 }')
# PyTorch's wheels bring NCCL, which serves if the toolkit has none.
nccl=$("$python" -c 'import nvidia.nccl as n; print(*n.__path__)' 2>/dev/null) || true
CUDAARCHS=${CUDAARCHS:-native} cmake -S "$root/jobs/cuda" -B "$root/build" \
  -DDROVER_VERSION="$version" -DNCCL_ROOT="${NCCL_ROOT:-$nccl}" >/dev/null
cmake --build "$root/build" --parallel >/dev/null
cp "$root/build/libdrover_cuda.so" "$root/libexec/"
nvcc -O2 -std=c++20 "$root/benchmarks/gpu/floor.cpp" -lcublas -o "$root/build/floor"

allow_local_mpi
say "Conformance"
DROVER_TEST_DEVICE=cuda DROVER_VECTORS=$root/tests/vectors \
  "$root/bin/unit_tests" --test-suite=device,vectors
say "Doctor"
gpus=$(nvidia-smi --list-gpus 2>/dev/null | wc -l) || true
"$root/bin/mpirun" -n $((gpus > 2 ? gpus : 2)) "$root/bin/drover" doctor --device cuda
say "Benchmark"
"$python" "$root/benchmarks/gpu/step_time.py" --drover "$root/bin/drover" \
  --mpirun "$root/bin/mpirun" --floor "$root/build/floor" "$@"
