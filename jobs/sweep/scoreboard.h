#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drover/core/clock.h"
#include "drover/jobs/run/settings.h"
#include "drover/jobs/run/summary.h"

namespace drover {

/// The figures that trials can be ranked by. Unless one is named, it is the first that they have.
const std::vector<std::string>& sweep_metrics();

/// How a trial stands.
struct Standing {
  enum class State : std::uint8_t { completed, stopped, interrupted, failed, waiting };

  State state = State::waiting;
  std::map<std::string, double> figures;  ///< By metric.
  std::int64_t steps = 0;
  std::int64_t samples = 0;
  Seconds seconds = 0;
  std::string error;

  static Standing of(const Summary& summary);
  static Standing from_json(std::string_view text);
  std::string json() const;
  std::string state_name() const;
};

/// All that a sweep knows: what it tries, and how far each trial has come.
struct Scoreboard {
  static constexpr std::int64_t kFormatVersion = 1;

  struct Trial {
    Settings flags;
    Standing standing;
    std::map<std::size_t, double> at_rungs;  ///< Its score at each that it has reached.
  };

  std::string command;  ///< train or impala.
  Settings common;      ///< The flags of every trial.
  std::string metric;   ///< Empty until a trial has a figure.
  double reduction = 0;
  std::vector<double> rungs;  ///< Shares of a trial's length; none without halving.
  std::vector<Trial> trials;

  /// Asynchronous successive halving (Li et al., 2020), in the form that stops trials: one goes on
  /// if it is among the best 1 / `reduction` of those that have reached the rung so far.
  bool review(std::size_t trial, std::size_t rung, const Standing& standing);
  void note(std::size_t trial, Standing standing);

  std::optional<double> score(std::size_t trial) const;
  /// Those that ran to their end come first, and then those that came furthest.
  std::vector<std::size_t> ranking() const;
  std::optional<std::size_t> best() const;
  std::size_t count(Standing::State state) const;

  Settings flags_of(std::size_t trial) const;
  /// Its folder's, within the sweep's.
  static std::string name_of(std::size_t trial);

  static std::filesystem::path file_in(const std::filesystem::path& folder) {
    return folder / "sweep.json";
  }
  /// Nothing if the folder holds no sweep.
  static std::optional<Scoreboard> read(const std::filesystem::path& folder);
  static Scoreboard from_json(std::string_view text);
  std::string json() const;

 private:
  /// A score for which higher is better.
  double merit(double score) const;
};

}  // namespace drover
