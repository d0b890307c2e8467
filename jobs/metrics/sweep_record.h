#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/jobs/metrics/summary.h"
#include "drover/jobs/runtime/settings.h"

namespace drover {

/// How a trial stands.
struct Standing {
  /// A paused trial waits at a rung for its setting's other seeds.
  enum class State : std::uint8_t { completed, stopped, interrupted, paused, failed, waiting };

  State state = State::waiting;
  Figures figures;
  Metric metric;  ///< By which it judges itself.
  std::int64_t steps = 0;
  std::int64_t samples = 0;
  Seconds seconds = 0;
  std::string error;

  static Standing of(const Summary& summary);
  static Standing from_json(std::string_view text);
  std::string json() const;
  bool ended() const { return state <= State::stopped || state == State::failed; }
};

std::string state_name(Standing::State state);

/// All that a sweep knows: what it tries, and how far each trial has come.
struct SweepRecord {
  static constexpr std::int64_t kFormatVersion = 1;

  struct Trial {
    Settings flags;
    Standing standing;
    std::map<std::size_t, double> at_rungs;  ///< Its score at each that it has reached.
  };

  /// The trials of one setting: those whose flags differ only in their seed.
  using Replicates = std::vector<std::size_t>;

  /// How a setting stands.
  struct Result {
    Replicates trials;       ///< The best first.
    Standing::State state;   ///< The least finished of theirs.
    std::size_t scored = 0;  ///< Those that have a score, which these two describe.
    std::optional<double> mean;
    std::optional<double> deviation;  ///< The sample's standard deviation.
  };

  std::string command;  ///< As training_jobs names it.
  Settings common;      ///< The flags of every trial.
  Metric metric;        ///< Unless one was named, that of the first trial to have a score.
  double reduction = 0;
  std::vector<double> rungs;  ///< Shares of a trial's length; none without halving.
  std::vector<Trial> trials;
  bool seeds_share_draws = true;  ///< See Search.

  void note(std::size_t trial, Standing standing);

  std::optional<double> score(std::size_t trial) const;
  /// In the order of their first trials.
  std::vector<Replicates> settings() const;
  /// Those that ran to their end come first, and then those that came furthest.
  std::vector<Result> ranking() const;
  std::optional<Result> best() const;
  std::size_t count(Standing::State state) const;
  bool finished() const;

  Settings flags_of(std::size_t trial) const;
  /// Its folder's, within the sweep's.
  static std::string name_of(std::size_t trial);

  static std::filesystem::path file_in(const std::filesystem::path& folder) {
    return folder / "sweep.json";
  }
  /// Nothing if the folder holds no sweep.
  static std::optional<SweepRecord> read(const std::filesystem::path& folder);
  static SweepRecord from_json(std::string_view text);
  std::string json() const;
};

}  // namespace drover
