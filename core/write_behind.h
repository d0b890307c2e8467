#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "drover/core/checksum.h"
#include "drover/core/descriptor.h"

namespace drover {

/// Follows the writer of a large file. It sends each extent on to the disk at once, so that the
/// final sync has little left to do, and frees its pages, so that the file does not fill the node's
/// memory.
class WriteBehind {
 public:
  explicit WriteBehind(const std::filesystem::path& path);

  /// These have just been written.
  void note(std::uint64_t offset, std::span<const std::byte> contents);
  const std::vector<SummedExtent>& extents() const { return extents_; }

 private:
  void sync(const SummedExtent& extent, unsigned how) const;

  Descriptor file_;
  std::vector<SummedExtent> extents_;
  std::size_t freed_ = 0;     // Of those,
  std::uint64_t cached_ = 0;  // and the bytes of the rest.
};

}  // namespace drover
