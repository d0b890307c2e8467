#!/usr/bin/env bash
# Builds Drover, finds or installs a benchmark's peers, and runs it.
#   run.sh [NAME] [ARGUMENTS]...    NAME is a script here without its .py; by default, pytorch
#   run.sh redraw [NAME]...         reruns them all, or those, into docs/performance.md
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../jobs/setup.sh"
name=pytorch
[[ ${1:--} == -* ]] || { name=$1; shift; }
script=$DROVER_ROOT/benchmarks/$name.py
[[ -f $script ]] || { echo "There is no $script" >&2; exit 2; }

missing=()
need_tools
need_fashion_mnist
[[ -x /usr/bin/time ]] || missing+=("GNU time (Debian and Ubuntu: time)")
case $name in
  tables) have liblinear-train || missing+=("LIBLINEAR (Debian and Ubuntu: liblinear-tools)") ;;
  calls | kmeans | links | scale | tasks | words | scripts | spark | rllib | impala) have tc || missing+=("iproute2 (Debian and Ubuntu: iproute2)") ;;
esac
configure_and_build release build
allow_local_mpi
python=$("$DROVER_ROOT/benchmarks/torch_python.sh")

# conda_python VARIABLE FOLDER PACKAGE...
# Unless the variable names a Python, points it at one under build/ that has those packages.
conda_python() {
  local variable=$1 prefix=$DROVER_ROOT/build/$2
  shift 2
  export "$variable=${!variable:-$prefix/bin/python}"
  [[ ! -x ${!variable} ]] || return 0
  have micromamba || { echo "Install micromamba, or name a Python with $* in $variable" >&2; exit 1; }
  micromamba create -q -y -p "$prefix" -c conda-forge python=3.11 "$@" >&2
}

case $name in
  loading)
    python=${LOADING_PYTHON:-$DROVER_ROOT/build/loading/bin/python}
    if [[ ! -x $python ]]; then
      python3 -m venv "$DROVER_ROOT/build/loading"
      "$python" -m pip install -q scikit-learn pandas h5py
    fi
    ;;
  suite) conda_python OPENBLAS_PYTHON openblas 'pytorch=2.13.0=cpu_generic*' 'libblas=*=*openblas' numpy h5py ;;
  clicks) conda_python VW_PYTHON vw vowpalwabbit 'setuptools<80' ;;
  calls) conda_python RAY_PYTHON ray ray-core=2.54.0 numpy ;;
  tasks)
    conda_python RAY_PYTHON ray ray-core=2.54.0 numpy
    "$RAY_PYTHON" -m pip install -q cloudpickle mpi4py
    ;;
  kmeans | spark | words)
    conda_python SPARK_PYTHON spark pyspark=4.1.2 scikit-learn openjdk=17 cloudpickle pyarrow
    export PYSPARK_PYTHON=${SPARK_PYTHON:?}
    PATH=$PATH:$(dirname "$PYSPARK_PYTHON") # For its Java.
    ;;
  rllib)
    conda_python RLLIB_PYTHON rllib ray-core=2.54.0 pytorch-cpu=2.10.0 gymnasium=1.2.2 ale-py=0.9.0 scipy \
      pandas pyarrow dm-tree lz4 ormsgpack fsspec tensorboardx pyyaml requests pydantic pillow
    ;;
esac
if [[ $name == @(rllib|impala|pong|atari|learning) ]]; then
  DROVER_PYTHON=$("$DROVER_ROOT/tests/support/gym_python.sh")
  export DROVER_PYTHON
fi
if [[ $name == learning ]]; then
  "$DROVER_PYTHON" -c "import mujoco, imageio" 2>/dev/null || "$DROVER_PYTHON" -m pip install -q mujoco imageio
  export SB3_PYTHON=${SB3_PYTHON:-$DROVER_ROOT/build/sb3/bin/python}
  if [[ ! -x $SB3_PYTHON ]]; then
    "$python" -m venv --system-site-packages "$DROVER_ROOT/build/sb3"
    "$SB3_PYTHON" -m pip install -q stable-baselines3
  fi
fi
FASHION_MNIST=$FASHION_MNIST exec "$python" "$script" "$@"
