#!/usr/bin/env bash
# Runs libFuzzer on each parser, under the address and undefined-behaviour sanitizers.
#   run.sh [SECONDS] [PARSER]...    By default 180 seconds each, on all of them
# It needs Clang with its sanitizer libraries. What it finds lands in build-fuzz/.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:-180}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(libsvm table idx npy profiles spec)

seed() {
  case $1 in
    libsvm) printf '# note\n+1 qid:2 3:0.5 1:1e-3\n-1\t2:1 # x\n' ;;
    table) printf 'Title\n\na;"b ""x""";c;label\r\n1,5;red;NA;cat\n2;"dark\nred";3%%;dog\n' ;;
    idx) printf '\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x0212345678' ;;
    npy) printf "\x93NUMPY\x01\0\x3c\0{'descr': '<i2', 'fortran_order': False, 'shape': (2, 2), }\n12345678" ;;
    profiles) printf 'client;cat;speed\na;3;0,5\nb;4;2\n' ;;
    spec) printf 'sparse,rows=10' ;;
  esac
}

CC=clang CXX=clang++ cmake --preset asan -B build-fuzz -DDROVER_CUDA=OFF \
  -DDROVER_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
cmake --build build-fuzz --target fuzz_parsers --parallel "$(nproc)"
for parser in "${parsers[@]}"; do
  corpus=build-fuzz/corpus/$parser
  mkdir -p "$corpus"
  seed "$parser" >"$corpus/seed"
  FUZZ_PARSER=$parser build-fuzz/tests/fuzz/fuzz_parsers "$corpus" -max_total_time="$seconds" \
    -max_len=2048 -timeout=10 -verbosity=0 -print_final_stats=1 -artifact_prefix="build-fuzz/$parser-"
done
