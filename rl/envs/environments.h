#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "drover/core/clock.h"
#include "drover/core/registry.h"
#include "drover/rl/envs/ending.h"
#include "drover/rl/envs/picture.h"
#include "drover/rl/envs/spaces.h"

namespace drover::rl {

struct EnvironmentOptions {
  std::string name;  ///< As given to --env.
  std::size_t count = 1;
  std::uint64_t seed = 0;
  std::optional<std::size_t> frame_size;
  std::string arguments;  ///< These three are for Gymnasium. A JSON object, or empty.
  std::string python;
  bool watched = false;  ///< `picture` will be called.
  Seconds patience = kNever;
  std::stop_token stop;  ///< Makes a call that is waiting throw.
  bool flat = false;     ///< Boards, and images within a Dict, are flattened.
  bool masks = true;     ///< Look for action masks.
};

/// Where a step's results go. Each array is by environment.
struct Outcomes {
  std::span<std::byte> frames;  ///< After an ending that resets, the next episode's first.
  std::span<float> rewards;
  std::span<Ending> endings;
  std::span<std::byte> final_frames;  ///< Written only where an episode was truncated.
};

/// A batch of environments of one kind, which step together and reset themselves. The same options
/// and actions give the same episodes. After an exception, only destruction is safe.
class Environments : Immovable {
 public:
  virtual ~Environments() = default;

  virtual const Spaces& spaces() const = 0;
  /// Call it once, before the first step.
  virtual void reset(std::span<std::byte> frames) = 0;
  /// `actions` is [environment, Spaces::action_size()], and within the bounds. It allocates
  /// nothing.
  virtual void step(std::span<const float> actions, const Outcomes& outcomes) = 0;
  /// The numbers that were told of the episodes that have ended since the last call, as a line of
  /// JSON for each.
  virtual std::string take_info() { return {}; }

  /// Of the first environment.
  virtual Picture picture() = 0;
  /// Steps a second, for watching.
  virtual double natural_rate() const = 0;
};

using EnvironmentFactory = std::unique_ptr<Environments> (*)(const EnvironmentOptions& options);

/// By the part of --env before any colon.
Registry<EnvironmentFactory>& environment_kinds();

/// Refuses an unknown name, and lists the known ones.
void check_environment_name(std::string_view name);

std::unique_ptr<Environments> make_environments(const EnvironmentOptions& options);

}  // namespace drover::rl
