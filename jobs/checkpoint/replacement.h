#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "drover/core/immovable.h"

namespace drover {

/// Replaces several files of a folder together, and removes none of them. The new files are first
/// written to a staging folder. `commit` then moves the old ones to `replaced-run`, where they stay
/// until `discard`, and moves the new ones in.
class Replacement : Immovable {
 public:
  using Paths = std::vector<std::filesystem::path>;

  /// The caller must hold the folder's lease.
  explicit Replacement(std::filesystem::path folder);
  ~Replacement();

  std::filesystem::path staging() const { return folder_ / "new.partial"; }

  /// The paths lie within the folder, and need not exist. If this throws, call `undo`.
  void commit(const Paths& outgoing);
  /// Puts everything back as it was. If this throws, the old files are whole but set aside.
  void undo();

  /// Puts back the files of a job that was killed while it set them aside.
  static void recover(const std::filesystem::path& folder);
  /// Where the files that were replaced last are kept, if they still are.
  static std::optional<std::filesystem::path> kept_in(const std::filesystem::path& folder);
  static void discard(const std::filesystem::path& folder);

 private:
  void set_aside(const std::filesystem::path& from, const std::filesystem::path& to);
  void make_folder(const std::filesystem::path& path);

  std::filesystem::path folder_;
  std::vector<std::function<void()>> undo_;
};

}  // namespace drover
