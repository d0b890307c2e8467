# shellcheck shell=bash
# What quickstart.sh, the tests and the benchmarks share: finding, installing and building.
# Source it; it runs nothing.

DROVER_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
FASHION_MNIST=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}

say() { printf '==> %s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

# install_packages "WHAT IT IS (Debian and Ubuntu: PACKAGE)"...
# Installs the packages with apt. Where it cannot, it names what is missing, and exits.
install_packages() {
  (($# > 0)) || return 0
  local item packages=() as_root=()
  for item in "$@"; do
    item=${item##*: }
    packages+=("${item%)}")
  done
  ((EUID == 0)) || as_root=(sudo)
  if have apt-get && { ((EUID == 0)) || have sudo; }; then
    say "Installing ${packages[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
      apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update >&2 || true # One dead mirror need not stop the others.
    "${apt[@]}" install -y --no-install-recommends "${packages[@]}" >/dev/null && return 0
  fi
  {
    echo "These are missing, and could not be installed here:"
    printf '  %s\n' "$@"
    echo "Install them, or load their modules, and run this again. With apt, as root:"
    echo "  apt-get install ${packages[*]}"
  } >&2
  exit 1
}

# need_tools adds to the array `missing`, so that one message or one install covers everything.
need_tools() {
  have "${CXX:-c++}" || missing+=("a C++20 compiler (Debian and Ubuntu: g++)")
  have cmake || missing+=("CMake 3.22 or later (Debian and Ubuntu: cmake)")
  have ninja || have make || missing+=("Ninja or Make (Debian and Ubuntu: ninja-build)")
  have mpirun || missing+=("mpirun (Debian and Ubuntu: openmpi-bin)")
}

need_fashion_mnist() {
  [[ -d $FASHION_MNIST ]] ||
    missing+=("Fashion-MNIST, or its folder in FASHION_MNIST (Debian and Ubuntu: dataset-fashion-mnist)")
}

# configure_and_build PRESET FOLDER [CMAKE ARGUMENTS]...
# Installs `missing`, and whichever libraries CMake does not find.
configure_and_build() {
  local preset=$1 folder=$DROVER_ROOT/$2
  shift 2
  if ! have cmake || ! have "${CXX:-c++}" || ! { have ninja || have make; }; then
    install_packages "${missing[@]}"
    missing=()
  fi
  if have ninja && [[ ! -f $folder/CMakeCache.txt ]]; then
    export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
  fi
  mkdir -p "$folder"
  rm -f "$folder/missing.txt"
  local configure=(cmake -S "$DROVER_ROOT" --preset "$preset" "$@") log=$folder/configure.log
  if ! "${configure[@]}" >"$log" 2>&1; then
    [[ -s $folder/missing.txt ]] || { cat "$log" >&2; exit 1; }
    mapfile -t -O "${#missing[@]}" missing <"$folder/missing.txt"
    install_packages "${missing[@]}"
    rm -f "$folder/CMakeCache.txt" # It remembers what was not found.
    "${configure[@]}" >"$log" 2>&1 || { cat "$log" >&2; exit 1; }
  else
    install_packages "${missing[@]}"
  fi
  missing=()
  say "Building in $folder"
  local cores
  cores=$(env -u OMP_NUM_THREADS nproc)
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$((cores < 12 ? cores : 12))}" >&2
}

# Lets Open MPI (4 or 5) start any number of unbound ranks on this machine, as any user.
allow_local_mpi() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
  have ssh || export OMPI_MCA_plm_rsh_agent=false # It insists on one, even for local ranks.
  [[ -n ${SLURM_JOB_ID:-}${PBS_JOBID:-}${LSB_JOBID:-} ]] ||
    export OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo
}
