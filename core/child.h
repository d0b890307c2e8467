#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/descriptor.h"
#include "drover/core/error.h"
#include "drover/core/immovable.h"
#include "drover/core/shared_memory.h"

namespace drover {

/// Thrown by an exchange with a child that has ended.
class ChildEnded : public Error {
 public:
  ChildEnded(const std::string& title, int status);

  /// Its exit status, or minus the signal that killed it.
  int status() const { return status_; }

 private:
  int status_;
};

/// A helper process, with a socket to it on its descriptor 3, shared memory on 4, and our standard
/// error on 6. It knows nothing of the MPI launcher. It and its own children end when this object
/// does, or when this process does, however that happens.
class Child : Immovable {
 public:
  struct Options {
    std::vector<std::string> command;
    std::string title;  ///< What messages call it.
    Seconds patience = kNever;
    std::stop_token stop;
    std::map<std::string, std::string> variables;  ///< Added to its environment.
    bool keeps_output = false;  ///< Otherwise its standard output goes to standard error.
    bool holds_errors = false;  ///< Its standard error goes to the file on its descriptor 4.
    std::function<void()> while_waiting;  ///< Called ten times a second by `read`. It may throw.
  };

  explicit Child(Options options);
  ~Child();

  /// Sizes the shared memory, and maps it. Call it once.
  std::span<std::byte> share(std::size_t bytes);

  /// The end of what it wrote there, with `holds_errors`.
  std::string held_errors() const;

  // These throw ChildEnded if it has.
  /// Unless `descriptor` is negative, the child receives a copy of it with the bytes.
  void write(std::span<const char> bytes, int descriptor = -1);
  /// Fills `bytes`.
  void read(std::span<char> bytes);

  /// For an owner of many children, which must not block on one.
  int socket() const { return socket_.number(); }
  /// To it and its own children.
  void signal(int number) const;
  /// Its exit status, or minus the signal that killed it; nothing if it outlasts `patience`.
  std::optional<int> await_end(Seconds patience);

 private:
  [[noreturn]] void report_end();

  Options options_;
  SystemClock clock_;
  Descriptor socket_, memory_, lifeline_;
  pid_t pid_ = 0;
  std::optional<SharedMemory> shared_;
};

}  // namespace drover
