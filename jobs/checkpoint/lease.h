#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <thread>

#include "drover/core/descriptor.h"
#include "drover/core/immovable.h"

namespace drover {

/// The right to write a run folder. It needs no flock, which NFS and Lustre may lack.
///
/// It is a file that names its holder, who keeps changing it. It passes to another job once the
/// holder is seen to be dead, or, from another host, once it has stopped changing. So a holder that
/// was only frozen may have lost it, and must `verify` before it replaces any file.
class Lease : Immovable {
 public:
  /// Throws an InputError if a live job holds it.
  Lease(std::filesystem::path path, const std::stop_token& stop);
  ~Lease();

  bool held() const;
  void verify() const;

 private:
  bool try_to_take();
  void await_lapse(const std::stop_token& stop) const;
  bool stamp(std::uint64_t beat) const;

  std::filesystem::path path_;
  std::string holder_;
  Descriptor file_;
  std::jthread heart_;
};

}  // namespace drover
