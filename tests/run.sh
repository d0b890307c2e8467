#!/usr/bin/env bash
# Installs what is missing, builds, and runs the tests.
#   --full   also the slow tests, MPICH, the sanitizers, and lint on every file
# Other arguments go to ctest, as in: tests/run.sh -L vectors
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../jobs/setup.sh"
cd "$DROVER_ROOT"

full=false
if [[ ${1:-} == --full ]]; then
  full=true
  export DROVER_FULL=1
  shift
fi

find_python() {
  local python
  for python in "${PYTHON:-python3}" /usr/bin/python3; do
    "$python" -c 'import sys, h5py, numpy, pytest; print(sys.executable)' 2>/dev/null && return
  done
  return 1
}

missing=()
need_tools
need_fashion_mnist
if [[ $(uname -m) == x86_64 ]] && have apt-get && ! have qemu-x86_64; then
  missing+=("QEMU, to emulate an older CPU (Debian and Ubuntu: qemu-user)")
fi
if ((EUID == 0)) && have apt-get && ! have tc; then
  missing+=("iproute2, to make test hosts (Debian and Ubuntu: iproute2)")
fi
if ((EUID == 0)) && have apt-get && ! PATH=$PATH:/usr/sbin have slurmctld; then
  for package in slurmctld slurmd slurm-client munge slurm-wlm-basic-plugins; do
    missing+=("Slurm, for the batch scripts' test (Debian and Ubuntu: $package)")
  done
fi
if ! python=$(find_python); then
  install_packages "${missing[@]}" "h5py (Debian and Ubuntu: python3-h5py)" \
    "pytest (Debian and Ubuntu: python3-pytest)"
  missing=()
  python=$(find_python)
fi
DROVER_PYTHON=$(tests/support/gym_python.sh)
options=("-DPython3_EXECUTABLE=$python" "-DDROVER_ARROW_PYTHON=$DROVER_PYTHON" "-DDROVER_WERROR=${DROVER_WERROR:-OFF}")

configure_and_build test build "${options[@]}"
TORCH_PYTHON=$(benchmarks/torch_python.sh)
export DROVER_PYTHON TORCH_PYTHON
if ! $full; then
  exec ctest --preset test --label-exclude full "$@"
fi

ctest --preset test "$@"
unset DROVER_FULL
for preset in mpich asan tsan; do
  configure_and_build "$preset" "build-$preset" "${options[@]}"
  ctest --preset "$preset" "$@"
done
.ci/lint --all
