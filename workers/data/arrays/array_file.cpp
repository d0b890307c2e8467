#include "drover/workers/data/arrays/array_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

void ArrayFile::describe(std::vector<std::size_t> extents, bool holds_bytes) {
  constexpr double kLargestRow = 1 << 26;
  double row = 1;
  for (std::size_t i = 1; i < extents.size(); ++i) row *= static_cast<double>(extents[i]);
  if (extents.empty() || extents.size() > 4 || extents[0] == 0 || row == 0 || row > kLargestRow) {
    throw InputError(name_, fmt::format("its shape is ({}); it needs 1 to 4 dimensions, none "
                                        "empty, and at most {} values in a row",
                                        fmt::join(extents, ", "), format_count(kLargestRow)));
  }
  extents_ = std::move(extents);
  row_size_ = static_cast<std::size_t>(row);
  holds_bytes_ = holds_bytes;
}

std::string file_of(const std::string& name) {
  std::error_code ignored;
  if (std::filesystem::exists(name, ignored)) return name;
  for (std::size_t colon = 0; (colon = name.find(':', colon + 1)) != std::string::npos;) {
    if (std::filesystem::is_regular_file(name.substr(0, colon), ignored))
      return name.substr(0, colon);
  }
  return name;
}

}  // namespace drover
