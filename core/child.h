#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/descriptor.h"
#include "drover/core/immovable.h"

namespace drover {

/// A helper process, with a socket to it on its descriptor 3 and shared memory on 4. It knows
/// nothing of the MPI launcher, and what it prints goes to standard error. It and its own children
/// end when this object does, or when this process does, however that happens.
class Child : Immovable {
 public:
  struct Options {
    std::vector<std::string> command;
    std::string title;  ///< What messages call it.
    Seconds patience = kNever;
    std::stop_token stop;
  };

  explicit Child(Options options);
  ~Child();

  /// Sizes the shared memory, and maps it. Call it once.
  std::span<std::byte> share(std::size_t bytes);

  // These throw if the child has ended, and say how it did.
  void write(std::span<const char> bytes);
  /// Fills `bytes`.
  void read(std::span<char> bytes);

 private:
  /// Its exit status, or minus the signal that killed it; nothing if it outlasts `patience`.
  std::optional<int> await_end(Seconds patience);
  [[noreturn]] void report_end();

  Options options_;
  SystemClock clock_;
  Descriptor socket_, memory_, lifeline_;
  pid_t pid_ = 0;
  std::span<std::byte> shared_;
};

}  // namespace drover
