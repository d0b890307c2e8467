#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "drover/core/arithmetic.h"
#include "drover/core/error.h"
#include "drover/core/range.h"
#include "drover/rl/envs/ending.h"
#include "drover/rl/envs/spaces.h"

namespace drover::rl {

/// What an actor sends: some steps of each of its environments, which are its trajectories. This is
/// a view of the bytes of a message.
///
/// Observations overlap, so a trajectory holds frames instead: those of its first observation, and
/// one more for each step. After the fixed part comes the final frame of each truncated
/// episode. A policy's state goes with each of those, and with each trajectory's start.
class Rollout {
 public:
  struct Form {
    Spaces spaces;
    std::size_t trajectories;
    std::size_t steps;
    std::size_t state_size = 0;

    std::size_t transitions() const { return trajectories * steps; }
    std::size_t frames_each() const { return spaces.stack + steps; }
    std::size_t final_bytes() const {
      return sizeof(std::uint32_t) + spaces.frame_bytes() + state_size * sizeof(float);
    }
    std::size_t bytes(std::size_t truncations) const {
      return transitions() * ((spaces.action_size() + 2) * sizeof(float) + sizeof(Ending)) +
             trajectories * (frames_each() * spaces.frame_bytes() + state_size * sizeof(float)) +
             truncations * final_bytes();
    }
  };

  struct Final {
    std::uint32_t transition;  ///< trajectory * steps + step
    std::span<const std::byte> frame;
    std::span<const std::byte> state;
  };

  Rollout(const Form& form, std::span<std::byte> bytes) : form_(form), rest_(bytes) {
    if (bytes.size() < form.bytes(0) || (bytes.size() - form.bytes(0)) % form.final_bytes() != 0) {
      throw Error("a rollout has the wrong length; check that every rank runs the same drover");
    }
    actions = take<float>(form.transitions() * form.spaces.action_size());
    log_mus = take<float>(form.transitions());
    rewards = take<float>(form.transitions());
    states = take<float>(form.trajectories * form.state_size);
    endings = take<Ending>(form.transitions());
    frames = take<std::byte>(form.trajectories * form.frames_each() * form.spaces.frame_bytes());
  }

  // Each is by trajectory, and then by step.
  std::span<float> actions;
  std::span<float> log_mus;  ///< Of the action that was taken, which is all that V-trace needs.
  std::span<float> rewards;
  std::span<float> states;
  std::span<Ending> endings;
  std::span<std::byte> frames;

  /// Throws if the trajectories hold what no actor would send.
  void check(Range trajectories) const {
    const std::span<const std::size_t> categories = form_.spaces.categories();
    const std::size_t size = form_.spaces.action_size();
    for (std::size_t t = trajectories.begin * form_.steps; t < trajectories.end * form_.steps;
         ++t) {
      for (std::size_t part = 0; part < categories.size(); ++part) {
        const float action = actions[t * size + part];
        if (!(action >= 0 && action < static_cast<float>(categories[part])))
          throw Error("a rollout holds an action that does not exist");
      }
    }
    if (finals() > endings.size()) throw Error("a rollout holds more final frames than steps");
  }

  std::size_t finals() const { return rest_.size() / form_.final_bytes(); }

  Final final_at(std::size_t index) const {
    const std::span<std::byte> record =
        rest_.subspan(index * form_.final_bytes(), form_.final_bytes());
    const std::span<std::byte> rest = record.subspan(sizeof(std::uint32_t));
    Final final{0, rest.first(form_.spaces.frame_bytes()),
                rest.subspan(form_.spaces.frame_bytes())};
    std::memcpy(&final.transition, record.data(), sizeof final.transition);
    return final;
  }

  void set_final(std::size_t index, const Final& final) const {
    std::byte* record = &rest_[index * form_.final_bytes()];
    std::memcpy(record, &final.transition, sizeof final.transition);
    std::ranges::copy(final.state,
                      std::ranges::copy(final.frame, record + sizeof final.transition).out);
  }

 private:
  template <class T>
  std::span<T> take(std::size_t count) {
    const std::span<T> array(reinterpret_cast<T*>(rest_.data()), count);
    rest_ = rest_.subspan(array.size_bytes());
    return array;
  }

  const Form& form_;
  std::span<std::byte> rest_;
};

/// Which of a trajectory's frames is number `age` of the observation at a step. As in EnvRunner, an
/// episode's first frame stands for those before it.
inline std::size_t frame_index(std::span<const Ending> endings, std::size_t stack, std::size_t step,
                               std::size_t age) {
  for (std::size_t back = 0; back < step && back + age + 1 < stack; ++back) {
    if (resets(endings[step - back - 1])) return step - back + stack - 1;
  }
  return step + age;
}

}  // namespace drover::rl
