// A checksum of a whole file, appended to it as one line of text. HDF5 ignores what follows its
// data, and cuts it off when it edits the file, so an edit is not taken for damage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace drover {

enum class Checksum : std::uint8_t { whole, broken, absent };

/// The checksum of some bytes of a file, which need then not be read again.
struct SummedExtent {
  std::uint64_t offset;
  std::uint64_t bytes;
  std::uint64_t sum;

  static SummedExtent of(std::uint64_t offset, std::span<const std::byte> contents);
};

void append_checksum(const std::filesystem::path& path, std::vector<SummedExtent> known = {});
Checksum verify_checksum(const std::filesystem::path& path);

}  // namespace drover
