#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "drover/core/error.h"
#include "drover/jobs/checkpoint/lease.h"
#include "drover/jobs/checkpoint/replacement.h"

namespace drover {

/// The folder that --out names, whether for a run or for a sweep: who may write it, and how one
/// launch takes over from another. A launch that is refused leaves it as it was, or unmade.
class OutFolder : Immovable {
 public:
  using Paths = Replacement::Paths;

  explicit OutFolder(std::filesystem::path path) : path_(std::move(path)) {}
  ~OutFolder();

  const std::filesystem::path& path() const { return path_; }
  [[noreturn]] void refuse(const std::string& reason) const;

  /// Refuses a folder that cannot be written, or that belongs to another task of a job array.
  void check() const;
  /// Refuses a folder that has any of `files`, or what a launch has set aside. `advice` follows.
  void require_none_of(const Paths& files, std::string_view advice) const;

  /// Keeps other jobs out, if the folder exists.
  void claim(const std::stop_token& stop);
  /// Makes the folder and claims it. Returns false if it was claimed already.
  bool make(const std::stop_token& stop);
  /// Throws unless this job still has the folder.
  void verify() const;
  /// Claims it afresh, once it has been removed or emptied. Returns false if it has not.
  bool remake();

  /// Begins a new run or sweep, whose first files `write` puts in the folder that it is given.
  /// They take the place of `earlier`, which are kept until `discard_replaced`.
  void start(const Paths& earlier, const std::function<void(const std::filesystem::path&)>& write);
  /// Takes that back, and throws `cause`: as bad input, if the folder is then as it was.
  [[noreturn]] void undo_start(const Error& cause);
  /// Continues the run or sweep. `write` replaces one of `files`, which shows that there is room.
  void resume(const Paths& files, const std::function<void()>& write);
  void discard_replaced() const;
  /// A sentence to follow an error, if what was replaced is still kept.
  std::string mention_replaced() const;

  std::filesystem::path summary() const { return path_ / "summary.json"; }
  void write_summary(const std::string& json) const;
  /// The job that last claimed it and has not left, for people.
  std::optional<std::string> holder() const;

 private:
  std::filesystem::path lock() const { return path_ / "lock"; }
  std::filesystem::path earlier_summary() const { return path_ / "summary.json.earlier"; }
  void fence_off(const Paths& files) const;

  std::filesystem::path path_;
  Paths made_;
  std::optional<Lease> lease_;
  std::optional<Replacement> replacement_;
};

}  // namespace drover
