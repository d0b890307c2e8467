#pragma once

#include <array>
#include <filesystem>
#include <span>

#include "drover/core/descriptor.h"
#include "drover/jobs/tasks/protocol.h"

namespace drover::tasks {

/// A host's large values. They lie in two sparse files, one in memory and one on disk, which every
/// process there has open. Neither has a name, so nothing is left however the job ends.
class ValueFiles {
 public:
  explicit ValueFiles(const std::filesystem::path& spill_folder);

  /// As Extent::on_disk numbers them.
  const std::array<Descriptor, 2>& files() const { return files_; }

  // For any thread.
  void read(const Extent& extent, std::span<std::byte> into) const;
  void write(const Extent& extent, std::span<const std::byte> from) const;
  /// Gives its room back to the system.
  void discard(const Extent& extent) const;

 private:
  std::filesystem::path spill_folder_;
  std::array<Descriptor, 2> files_;
};

/// Each extent begins at a multiple of this, so that it can be mapped on any CPU.
inline constexpr std::uint64_t kExtentAlignment = 1 << 16;

}  // namespace drover::tasks
