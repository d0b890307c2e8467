// The other end of gym_host.py, which describes the protocol.
#include "drover/rl/envs/gym.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/child.h"
#include "drover/core/machine.h"
#include "drover/rl/envs/shrinker.h"

namespace drover::rl {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kHostSource =
#include "gym_host.inc"
    ;

constexpr std::string_view kSpacesSource =
#include "drover_spaces.inc"
    ;

/// Reads the host from the socket, so that nothing has to be installed beside the program.
constexpr const char* kBootstrap =
    "import socket, sys, types; link = socket.socket(fileno=3); "
    "read = lambda name, size: compile(link.recv(size, socket.MSG_WAITALL), name + '.py', 'exec'); "
    "spaces = sys.modules['drover_spaces'] = types.ModuleType('drover_spaces'); "
    "exec(read('drover_spaces', {}), vars(spaces)); exec(read('gym_host', {}))";

constexpr std::size_t kAtariFrameSize = 84;

Child::Options launch_of(const EnvironmentOptions& options) {
  const std::string python =
      options.python.empty() ? environment("DROVER_PYTHON").value_or("python3") : options.python;
  return {{python, "-c",
           fmt::format(fmt::runtime(kBootstrap), kSpacesSource.size(), kHostSource.size())},
          fmt::format("the Python process of {}", printable(options.name)),
          options.patience,
          options.stop};
}

std::unique_ptr<Child> start_python(const EnvironmentOptions& options) {
  try {
    return std::make_unique<Child>(launch_of(options));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}; give --python one that has gymnasium", error.what()));
  }
}

/// JSON has no infinity, so the host writes bounds as text.
std::vector<float> bounds_of(const Json& texts) {
  std::vector<float> bounds;
  for (const Json& text : texts)
    bounds.push_back(static_cast<float>(parse_real(text.get<std::string>()).value()));
  return bounds;
}

class GymEnvironments final : public Environments {
 public:
  explicit GymEnvironments(const EnvironmentOptions& options)
      : name_(printable(options.name)), count_(options.count), child_(start_python(options)) {
    child_->write(kSpacesSource);
    child_->write(kHostSource);
    child_->write(Json{{"id", options.name.substr(kGymPrefix.size())},
                       {"count", options.count},
                       {"seed", options.seed},
                       {"arguments", options.arguments},
                       {"flat", options.flat},
                       {"masks", options.masks},
                       {"watched", options.watched}}
                      .dump(-1, ' ', false, Json::error_handler_t::replace) +
                  '\n');
    const Json offer = Json::parse(answer());
    const std::vector<std::size_t> shape = offer.at("shape");
    raw_ = {shape.size() == 3 ? Shape{shape[2], shape[0], shape[1], true} : Shape{shape.at(0)},
            offer.at("bytes"),
            1,
            offer.at("choices"),
            bounds_of(offer.at("low")),
            bounds_of(offer.at("high")),
            offer.at("parts"),
            offer.at("extra"),
            offer.at("masked"),
            offer.at("tabular")};
    rate_ = offer.at("rate");
    choose_frames(offer.at("atari") ? options.frame_size.value_or(kAtariFrameSize)
                                    : options.frame_size);

    const std::span<std::byte> memory = child_->share(offer.at("size"));
    const auto array = [&](const char* name, std::size_t bytes_each) {
      return memory.subspan(offer.at("offsets").at(name), count_ * bytes_each);
    };
    actions_ = array("actions", raw_.action_size() * sizeof(float));
    rewards_ = array("rewards", sizeof(float));
    endings_ = array("endings", sizeof(Ending));
    frames_ = array("frames", raw_.frame_bytes());
    final_frames_ = array("final_frames", raw_.frame_bytes());
  }

  const Spaces& spaces() const override { return spaces_; }

  void reset(std::span<std::byte> frames) override {
    ask('r');
    for (std::size_t i = 0; i < count_; ++i) convert(i, frames_, frames);
  }

  void step(std::span<const float> actions, const Outcomes& outcomes) override {
    std::ranges::copy(std::as_bytes(actions), actions_.begin());
    info_ += ask('s');
    std::ranges::copy(rewards_, std::as_writable_bytes(outcomes.rewards).begin());
    std::ranges::copy(endings_, std::as_writable_bytes(outcomes.endings).begin());
    for (std::size_t i = 0; i < count_; ++i) {
      convert(i, frames_, outcomes.frames);
      if (outcomes.endings[i] == Ending::truncated)
        convert(i, final_frames_, outcomes.final_frames);
    }
  }

  std::string take_info() override { return std::exchange(info_, {}); }

  Picture picture() override {
    const std::array<std::size_t, 2> extents = Json::parse(ask('p'));
    Picture picture{extents[0], extents[1], 3,
                    std::vector<std::uint8_t>(3 * extents[0] * extents[1])};
    child_->read({reinterpret_cast<char*>(picture.pixels.data()), picture.pixels.size()});
    return picture;
  }

  double natural_rate() const override { return rate_; }

 private:
  void choose_frames(std::optional<std::size_t> side) {
    spaces_ = raw_;
    if (!side) return;
    if (!raw_.frame.is_image || !raw_.bytes || raw_.extra > 0 ||
        (raw_.frame.channels != 1 && raw_.frame.channels != 3)) {
      throw InputError(
          fmt::format("--frame-size is for grey or colour screens, but {} has {}; leave it out",
                      name_, raw_.describe()));
    }
    spaces_.frame = {1, *side, *side, true};
    spaces_.stack = kFrameStack;
    shrinker_.emplace(raw_.frame, *side);
  }

  void convert(std::size_t index, std::span<std::byte> raw, std::span<std::byte> frames) {
    const auto frame = [&](std::span<std::byte> all, const Spaces& spaces) {
      return std::span(reinterpret_cast<std::uint8_t*>(&all[index * spaces.frame_bytes()]),
                       spaces.frame_bytes());
    };
    if (shrinker_) {
      shrinker_->shrink(frame(raw, raw_), frame(frames, spaces_));
      if (!raw_.masked) return;
      std::ranges::copy(frame(raw, raw_).subspan(raw_.mask_offset()),
                        &frame(frames, spaces_)[spaces_.mask_offset()]);
    } else {
      std::ranges::copy(frame(raw, raw_), frame(frames, spaces_).begin());
    }
  }

  std::string ask(char command) {
    child_->write({&command, 1});
    return answer();
  }

  std::string answer() {
    struct {
      std::uint32_t verdict, length;
    } head{};
    child_->read({reinterpret_cast<char*>(&head), sizeof head});
    std::string text(head.length, '\0');
    child_->read(text);
    if (head.verdict == 0) return text;
    throw Error(fmt::format("{}: {}", name_, printable_lines(text)),
                head.verdict == 1 ? ErrorKind::bad_input : ErrorKind::failure);
  }

  std::string name_;
  std::size_t count_;
  std::unique_ptr<Child> child_;
  Spaces raw_;  // As the host writes frames.
  Spaces spaces_;
  double rate_ = 0;
  std::string info_;
  std::optional<Shrinker> shrinker_;
  std::span<std::byte> actions_, rewards_, endings_, frames_, final_frames_;
};

}  // namespace

std::unique_ptr<Environments> make_gym_environments(const EnvironmentOptions& options) {
  return std::make_unique<GymEnvironments>(options);
}

}  // namespace drover::rl
