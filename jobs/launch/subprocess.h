#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/core/descriptor.h"

namespace drover {

/// A launcher, or one of Slurm's commands. Unlike a Child, it has our environment, and may outlive
/// a signal to our process group so that it can save.
class Subprocess : Immovable {
 public:
  enum class Output : std::uint8_t { shown, held, all_held };

  explicit Subprocess(const std::vector<std::string>& command, Output output = Output::shown);
  /// Asks it to end, and soon makes it.
  ~Subprocess();

  /// Its exit status, or 128 and its signal, if it ends within so long.
  std::optional<int> wait(Seconds patience);
  void signal(int number) const;
  std::string held_output() const;

  /// Makes this process the parent of its descendants, once their own parents have gone.
  static void adopt_orphans();
  /// Kills those, such as frozen ranks. No Subprocess may be running.
  static void kill_orphans();

 private:
  Descriptor output_;
  pid_t pid_;
  std::optional<int> status_;
};

/// What a command prints, or nothing if it fails.
std::optional<std::string> output_of(const std::vector<std::string>& command,
                                     Subprocess::Output output = Subprocess::Output::held);

}  // namespace drover
