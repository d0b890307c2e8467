#include "drover/workers/data/arrays/array_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <limits>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

void ArrayFile::describe(Extents extents, NumberType type) {
  constexpr double kLargestRow = 1 << 26;
  double row = 1;
  for (std::size_t i = 1; i < extents.size(); ++i) row *= static_cast<double>(extents[i]);
  if (extents.empty() || extents.size() > 5 || extents[0] == 0 || row == 0 || row > kLargestRow) {
    throw InputError(name_, fmt::format("its shape is ({}); it needs 1 to 5 dimensions, none "
                                        "empty, and at most {} values in a row",
                                        fmt::join(extents, ", "), format_count(kLargestRow)));
  }
  extents_ = std::move(extents);
  row_size_ = static_cast<std::size_t>(row);
  type_ = type;
}

void ArrayFile::decode(const std::byte* stored, std::span<double> numbers) const {
  type_.decode(stored, numbers);
  for (const double missing : packing_.missing) {
    for (double& x : numbers) x = x == missing ? std::numeric_limits<double>::quiet_NaN() : x;
  }
  if (packing_.scale == 1 && packing_.offset == 0) return;
  for (double& x : numbers) x = x * packing_.scale + packing_.offset;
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

std::string member_of(const std::string& name) {
  return name.substr(std::min(name.size(), file_of(name).size() + 1));
}

std::string list_members(std::vector<std::string> members) {
  constexpr std::size_t kMostListed = 20;
  members.resize(std::min(members.size(), kMostListed));
  std::ranges::transform(members, members.begin(), quote);
  return format_list(members);
}

}  // namespace drover
