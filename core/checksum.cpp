#include "drover/core/checksum.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string>
#include <vector>

#include "drover/core/error.h"

namespace drover {
namespace {

constexpr std::string_view kPrefix = "\ndrover crc32 ";
constexpr std::size_t kLength = kPrefix.size() + 9;

/// For the first `bytes` of a file. The `known` extents are in order, and do not overlap.
std::string checksum_of(std::istream& file, std::uint64_t bytes,
                        std::span<const SummedExtent> known = {}) {
  std::vector<char> block(1 << 18);
  uLong sum = 0;
  std::uint64_t done = 0;
  const auto read_up_to = [&](std::uint64_t end) {
    for (file.seekg(static_cast<std::streamoff>(done)); done < end; done += file.gcount()) {
      if (!file.read(block.data(), static_cast<std::streamsize>(
                                       std::min<std::uint64_t>(end - done, block.size()))))
        throw Error(system_message(errno));
      sum = crc32_z(sum, reinterpret_cast<const Bytef*>(block.data()), file.gcount());
    }
  };
  for (const SummedExtent& extent : known) {
    read_up_to(extent.offset);
    sum = crc32_combine(sum, extent.sum, static_cast<z_off_t>(extent.bytes));
    done += extent.bytes;
  }
  read_up_to(bytes);
  return fmt::format("{}{:08x}\n", kPrefix, sum);
}

}  // namespace

SummedExtent SummedExtent::of(std::uint64_t offset, std::span<const std::byte> contents) {
  return {offset, contents.size(),
          crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size())};
}

void append_checksum(const std::filesystem::path& path, std::vector<SummedExtent> known) {
  std::ranges::sort(known, {}, &SummedExtent::offset);
  const auto overlap = [](const SummedExtent& one, const SummedExtent& next) {
    return one.offset + one.bytes > next.offset;
  };
  if (std::ranges::adjacent_find(known, overlap) != known.end()) known.clear();
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary | std::ios::ate);
  if (!file) throw Error(system_message(errno));
  const std::string checksum = checksum_of(file, file.tellg(), known);
  file.seekp(0, std::ios::end) << checksum;
  file.close();
  if (!file) throw Error(system_message(errno));
}

Checksum verify_checksum(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  std::string found(kLength, '\0');
  const std::streamoff bytes =
      file.seekg(-static_cast<std::streamoff>(kLength), std::ios::end).tellg();
  if (!file.read(found.data(), kLength) || !found.starts_with(kPrefix)) return Checksum::absent;
  return found == checksum_of(file, bytes) ? Checksum::whole : Checksum::broken;
}

}  // namespace drover
