#!/usr/bin/env bash
# Packs all that checks a GPU machine with no network into build-bundle/drover-gpu.tar.xz: drover, the
# conformance suite, Open MPI 4, the CUDA module's sources and Fashion-MNIST. That machine needs only
# nvcc, CMake and PyTorch.
#   bundle.sh [BUILD [FOLDER]]    packs an existing test build instead of one for x86-64-v3, into FOLDER
set -euo pipefail
# shellcheck source=jobs/setup.sh
source "$(dirname "$0")/../../jobs/setup.sh"
build=$(realpath "${1:-$DROVER_ROOT/build-bundle}")
folder=$(realpath -m "${2:-$DROVER_ROOT/build-bundle}")
cd "$DROVER_ROOT"

missing=()
need_fashion_mnist
if (($# == 0)); then
  need_tools
  configure_and_build test build-bundle -B build-bundle -DDROVER_ARCH=x86-64-v3 -DDROVER_CUDA=OFF
fi
install_packages "${missing[@]}"
have orted || { echo "The bundle needs Open MPI 4." >&2; exit 1; }

bundle=$folder/drover-gpu
rm -rf "$bundle"
mkdir -p "$bundle"/{bin,libexec,lib/{openmpi,pmix},share}
cp -r --parents LICENSE core optim ps workers rl python jobs/{cuda,setup.sh} tests/vectors \
  benchmarks/{gpu,peers/torch_supervised.py} "$bundle"
cp -rL "$FASHION_MNIST" "$bundle/share/fashion-mnist"
ln -s benchmarks/gpu/run.sh "$bundle/run.sh"
for program in "$build/drover" "$build/tests/unit_tests" "$(command -v mpirun)" "$(command -v orted)"; do
  cp -L "$program" "$bundle/libexec/"
  ln -s ../benchmarks/gpu/launch.sh "$bundle/bin/$(basename "$program")"
done

mpi_path() { ompi_info --path "$1" --parsable | cut -d: -f3; }
libraries_of() { ldd "$@" | awk '$3 ~ /^\// { print $3 }' | sort -u; }

# One machine needs none of the components for fabrics, which bring large libraries.
find "$(mpi_path pkglibdir)" -name '*.so' | grep -Ev 'ucx|uct|ofi|psm|openib|usnic' |
  xargs cp -L -t "$bundle/lib/openmpi"
cp -rL "$(mpi_path pkgdatadir)" "$bundle/share/openmpi"
pmix=$(libraries_of "$bundle"/lib/openmpi/*.so | grep libpmix) || true
if [[ -n $pmix ]]; then
  find "$(dirname "$(realpath "$pmix")")" -path '*/pmix/*.so' -exec cp -L -t "$bundle/lib/pmix" {} +
fi
# The C and C++ run-time libraries stay the machine's own, for the module is built against those.
shopt -s nullglob
libraries_of "$bundle"/libexec/* "$bundle"/lib/*/*.so |
  grep -Ev '/lib(c|m|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+)\.so' | xargs cp -L -t "$bundle/lib"

XZ_OPT="-3 -T0" tar -C "$folder" -cJf "$bundle.tar.xz" drover-gpu
rm -r "$bundle"
say "$bundle.tar.xz ($(du -m "$bundle.tar.xz" | cut -f1) MiB): unpack it there, and run drover-gpu/run.sh"
