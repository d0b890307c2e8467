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

/// For the first `bytes` of a file.
std::string checksum_of(std::istream& file, std::uintmax_t bytes) {
  std::vector<char> block(1 << 18);
  uLong sum = 0;
  for (file.seekg(0); bytes > 0; bytes -= file.gcount()) {
    if (!file.read(block.data(),
                   static_cast<std::streamsize>(std::min<std::uintmax_t>(bytes, block.size()))))
      throw Error(system_message(errno));
    sum = crc32_z(sum, reinterpret_cast<const Bytef*>(block.data()), file.gcount());
  }
  return fmt::format("{}{:08x}\n", kPrefix, sum);
}

}  // namespace

void append_checksum(const std::filesystem::path& path) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary | std::ios::ate);
  if (!file) throw Error(system_message(errno));
  const std::string checksum = checksum_of(file, file.tellg());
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
