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
  calls | links | scale | scripts | spark | rllib | impala) have tc || missing+=("iproute2 (Debian and Ubuntu: iproute2)") ;;
esac
configure_and_build release build
allow_local_mpi
python=$("$DROVER_ROOT/benchmarks/torch_python.sh")

if [[ $name == loading ]]; then
  python=${LOADING_PYTHON:-$DROVER_ROOT/build/loading/bin/python}
  if [[ ! -x $python ]]; then
    python3 -m venv "$DROVER_ROOT/build/loading"
    "$python" -m pip install -q scikit-learn pandas h5py
  fi
fi
if [[ $name == suite ]]; then
  export OPENBLAS_PYTHON=${OPENBLAS_PYTHON:-$DROVER_ROOT/build/openblas/bin/python}
  if [[ ! -x $OPENBLAS_PYTHON ]]; then
    have micromamba || { echo "Install micromamba, or name a Python with PyTorch on OpenBLAS in OPENBLAS_PYTHON" >&2; exit 1; }
    micromamba create -q -y -p "$DROVER_ROOT/build/openblas" -c conda-forge python=3.11 \
      'pytorch=2.13.0=cpu_generic*' 'libblas=*=*openblas' numpy h5py
  fi
fi
if [[ $name == spark ]]; then
  export SPARK_PYTHON=${SPARK_PYTHON:-$DROVER_ROOT/build/spark/bin/python}
  if [[ ! -x $SPARK_PYTHON ]]; then
    have micromamba || { echo "Install micromamba, or name a Python with PySpark in SPARK_PYTHON" >&2; exit 1; }
    micromamba create -q -y -p "$DROVER_ROOT/build/spark" -c conda-forge python=3.11 pyspark=4.1.2 \
      scikit-learn openjdk=17
  fi
  PATH=$PATH:$(dirname "$SPARK_PYTHON") # For its Java.
fi
if [[ $name == @(rllib|impala|pong) ]]; then
  DROVER_PYTHON=$("$DROVER_ROOT/tests/support/gym_python.sh")
  export DROVER_PYTHON
fi
if [[ $name == calls ]]; then
  export RAY_PYTHON=${RAY_PYTHON:-$DROVER_ROOT/build/ray/bin/python}
  if [[ ! -x $RAY_PYTHON ]]; then
    have micromamba || { echo "Install micromamba, or name a Python with Ray in RAY_PYTHON" >&2; exit 1; }
    micromamba create -q -y -p "$DROVER_ROOT/build/ray" -c conda-forge python=3.11 ray-core=2.54.0 numpy
  fi
fi
if [[ $name == rllib ]]; then
  export RLLIB_PYTHON=${RLLIB_PYTHON:-$DROVER_ROOT/build/rllib/bin/python}
  if [[ ! -x $RLLIB_PYTHON ]]; then
    have micromamba || { echo "Install micromamba, or name a Python with RLlib in RLLIB_PYTHON" >&2; exit 1; }
    micromamba create -q -y -p "$DROVER_ROOT/build/rllib" -c conda-forge python=3.11 ray-core=2.54.0 \
      pytorch-cpu=2.10.0 gymnasium=1.2.2 ale-py=0.9.0 scipy pandas pyarrow dm-tree lz4 ormsgpack fsspec \
      tensorboardx pyyaml requests pydantic pillow
  fi
fi
FASHION_MNIST=$FASHION_MNIST exec "$python" "$script" "$@"
