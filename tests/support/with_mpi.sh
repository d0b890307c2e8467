#!/usr/bin/env bash
# Runs a command in the environment that the tests' MPI jobs need.
set -eu
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../../jobs/setup.sh"
allow_local_mpi
unset OMP_NUM_THREADS
[[ -n ${DROVER_TEST_DEVICE:-} ]] || export CUDA_VISIBLE_DEVICES= # So that --device auto is the CPU.
export OMPI_MCA_odls_base_sigkill_timeout=0 # Or every job that exits with an error takes 2 s more.
# Open MPI does not free all that it allocates. The unit tests, which leave it out, check for leaks.
[[ $1 == */unit_tests ]] || export ASAN_OPTIONS=detect_leaks=0
# Tests run side by side, and launchers race to make and remove a folder that they share.
sessions=$(mktemp -d)
trap 'rm -rf "$sessions"' EXIT
chmod 1777 "$sessions"
OMPI_MCA_orte_tmpdir_base=$sessions PRTE_MCA_prte_tmpdir_base=$sessions "$@"
