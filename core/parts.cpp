#include "drover/core/parts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

namespace fs = std::filesystem;

void list_parts(const hdf5::Object& file, const std::vector<std::string>& names) {
  file.set(kPartsAttribute, fmt::format("{}", fmt::join(names, "\n")));
}

std::vector<fs::path> parts_of(const hdf5::Object& file, const fs::path& path) {
  std::vector<fs::path> parts;
  if (!file.has_attribute(kPartsAttribute)) return parts;
  const fs::path folder = weakly_canonical(absolute(path)).parent_path();
  for (const std::string& name : split(file.get<std::string>(kPartsAttribute), '\n'))
    parts.push_back(folder / name);
  return parts;
}

void require_part(const fs::path& part) {
  if (std::error_code ignored; !exists(part, ignored))
    throw Error(fmt::format("its part {} is missing", printable(part.string())));
}

void verify_part(const fs::path& part) {
  require_part(part);
  try {
    hdf5::verify_file(part);
  } catch (const Error& error) {
    throw Error(fmt::format("its part {} is damaged: {}", printable(part.string()), error.what()));
  }
}

std::string unique_tag() {
  return fmt::format("{:08x}", std::random_device()());
}

}  // namespace drover
