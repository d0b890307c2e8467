#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/error.h"

namespace drover {

/// What started this process, as far as its environment tells.
struct Launcher {
  enum class Kind : std::uint8_t { none, open_mpi, slurm, other };

  Kind kind = Kind::none;
  std::int64_t tasks = 1;  ///< Processes that it started,
  std::int64_t task = 0;   ///< and which of them this is.
  bool offers_mpi = true;  ///< False if it certainly gave them no way to find one another.

  static Launcher detect();

  /// The flags that leave ranks free to use the job's cores.
  std::string unbinding_advice() const;
  /// For copies that it started, each of which is a job of one rank.
  InputError refusal(const std::vector<std::string>& command) const;
  /// For a job whose MPI did not start, or could not reach its ranks: lines that should work.
  std::string advice_on_failure(const std::vector<std::string>& command) const;
  /// Whether it lets the other ranks live on when one dies.
  static bool recovers();
  /// Refuses --tolerate-failures where MPI itself ends the survivors of a rank.
  static void require_fault_tolerance();

  /// Sets MPI's parameters, where the user has not. Call it before MPI and any thread start.
  void tune_mpi() const;
  /// The width of the terminal on which standard error appears, if it does.
  std::optional<int> terminal_width() const;
};

}  // namespace drover
