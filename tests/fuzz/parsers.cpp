#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "drover/core/descriptor.h"
#include "drover/core/error.h"
#include "drover/core/registry.h"
#include "drover/core/spec.h"
#include "drover/workers/data/arrays/samples.h"
#include "drover/workers/data/readers/csv.h"
#include "drover/workers/data/readers/source.h"

namespace drover::test {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

/// Whatever is accepted must be sound, and two workers must hold the same rows as one.
void load_rows(const Source& source) {
  const auto load = [&](std::size_t index, std::size_t count) {
    return load_splits(source, {}, {.index = index, .count = count, .memory = 1 << 26}).train;
  };
  const Dataset all = load(0, 1);
  const auto finite = [](double x) { return std::isfinite(x); };
  require(std::ranges::all_of(all.values, finite) && std::ranges::all_of(all.labels, finite));
  require(all.rows() == 0 ||
          all.span_of(all.rows() - 1).end == all.values.size() + all.bytes.size());
  require(load(0, 2).fingerprint() + load(1, 2).fingerprint() == all.fingerprint());
}

void read_profiles(const std::string& path) {
  const CsvTable table(path, "client");
  for (std::size_t row = 0; row < table.rows(); ++row) {
    for (std::size_t column = 1; column < table.header().size(); ++column)
      require(table.number(row, column) >= 0);
  }
}

using Target = void (*)(const std::string& path, std::string_view bytes);

Target chosen_target() {
  using Path = const std::string&;
  using Bytes = std::string_view;
  static const Registry<Target> targets(
      "parser",
      {{"libsvm",
        [](Path path, Bytes) {
          load_rows({path, "", Format::libsvm});
        }},
       {"table", [](Path path, Bytes) { load_rows({path}); }},
       {"idx", [](Path path,
                  Bytes) { load_rows({.path = path, .format = Format::idx, .labelled = false}); }},
       {"npy",
        [](Path path, Bytes) {
          load_rows(
              {.path = path, .format = Format::npy, .labelled = is_table(*open_npy(path), {})});
        }},
       {"profiles", [](Path path, Bytes) { read_profiles(path); }},
       {"spec", [](Path, Bytes bytes) {
          Spec spec(bytes, ":,");
          spec.integer("rows", 1, 1000, 10);
          spec.finish();
        }}});
  const char* name = std::getenv("FUZZ_PARSER");  // NOLINT(concurrency-mt-unsafe)
  return targets.at(name != nullptr ? name : "");
}

}  // namespace
}  // namespace drover::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const drover::test::Target target = drover::test::chosen_target();
  const drover::Descriptor file(memfd_create("input", 0));
  drover::test::require(write(file.number(), data, size) == static_cast<ssize_t>(size));
  try {
    target(fmt::format("/proc/self/fd/{}", file.number()), {data, size});
  } catch (const drover::InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is an answer.
  }
  return 0;
}
