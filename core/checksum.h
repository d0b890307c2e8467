// A checksum of a whole file, appended to it as one line of text. HDF5 ignores what follows its
// data, and cuts it off when it edits the file, so an edit is not taken for damage.
#pragma once

#include <cstdint>
#include <filesystem>

namespace drover {

enum class Checksum : std::uint8_t { whole, broken, absent };

void append_checksum(const std::filesystem::path& path);
Checksum verify_checksum(const std::filesystem::path& path);

}  // namespace drover
