#include "drover/jobs/inference/playback.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/random.h"
#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/tensors.h"
#include "drover/jobs/resources/device_context.h"
#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/rl/envs/movie.h"
#include "drover/rl/policy/env_runner.h"

namespace drover {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr std::int64_t kLongestEpisode = 200'000;

class Playback {
 public:
  Playback(Node& node, EvaluateConfig config, const JobContext& context)
      : node_(node),
        config_(std::move(config)),
        context_(context),
        rendezvous_(node,
                    kNever),  // An episode takes as long as it does; each step has a deadline.
        episodes_(even_part(config_.episodes, node.size(), node.rank()).size()) {}

  std::string run() {
    RankInfo mine;
    node_.run({[&] { mine = load(); }}, config_.worker_patience(), "starting its environments");
    const DeviceContext device_context =
        open_lone_device(node_, rendezvous_, config_, context_, mine);
    OrderedJson played = OrderedJson::array();
    if (episodes_ > 0) node_.run({[&] { played = play(*device_context.device); }});

    std::vector<double> returns;
    std::int64_t steps = 0;
    for (const std::string& text : rendezvous_.gather(played.dump(), "playing")) {
      for (const OrderedJson& episode : OrderedJson::parse(text)) {
        returns.push_back(episode[0]);
        steps += episode[1].get<std::int64_t>();
      }
    }
    return node_.rank() == 0 ? summarise(returns, steps) : "";
  }

 private:
  bool records() const { return node_.rank() == 0 && !config_.record.empty(); }

  RankInfo load() {
    // No run has a launch of this number, so these episodes are not among those trained on.
    rl::EnvironmentOptions options =
        environment_options(config_, config_.env, node_.rank(), -1, node_.stop_token());
    count_ = options.count = std::clamp<std::size_t>(episodes_, 1, options.count);
    options.watched = records();
    environments_ = rl::make_environments(options);

    const std::filesystem::path path = checkpoint_at(config_.checkpoint);
    const Manifest manifest = verify_checkpoint(path);
    const rl::Spaces& spaces = environments_->spaces();
    if (manifest.spaces != spaces.describe()) {
      throw InputError(path.string(), fmt::format("its policy is for {}, but {} has {}",
                                                  printable(manifest.spaces),
                                                  printable(options.name), spaces.describe()));
    }
    model_.emplace(
        rl::design_policy(setting(manifest.settings, "model"), spaces,
                          !Value("no-bias", setting(manifest.settings, "no-bias")).boolean()));
    weights_.resize(model_->size());
    read_checkpoint(path, [&](const hdf5::Object& file) {
      step_ = file.open("progress").get<std::int64_t>("steps");
      read_tensors(file.open("model"), model_->parameters(), weights_);
    });
    return {probe_machine(), find_gpus(config_.gpu.device)};
  }

  /// Each environment plays a fixed share. Taking the first episodes to end would favour short
  /// ones.
  OrderedJson play(Device& device) {
    const Mirror<float> weights(device, weights_);
    rl::EnvRunner runner(
        device, *environments_,
        {model_.value().architecture(), count_,
         stream_key(config_.seed, Purpose::actions, node_.rank(), -1), config_.greedy});
    std::vector<std::size_t> owed;
    while (owed.size() < count_) owed.push_back(even_part(episodes_, count_, owed.size()).size());
    std::optional<rl::Movie> movie;
    if (records()) movie.emplace(environments_->natural_rate());

    OrderedJson played = OrderedJson::array();
    for (std::int64_t steps_since_end = 0; played.size() < episodes_; ++steps_since_end) {
      throw_if_stopped(node_.stop_token());
      if (steps_since_end == kLongestEpisode) {
        throw InputError(fmt::format(
            R"(an episode has not ended in {} steps; limit it with --env-args '{{"max_episode_steps": 1000}}')",
            format_count(kLongestEpisode)));
      }
      if (movie) movie->add(environments_->picture());
      runner.decide(weights.on_device());
      runner.step();
      for (const rl::Episode& episode : runner.episodes()) {
        if (owed[episode.environment] == 0) continue;
        --owed[episode.environment];
        steps_since_end = 0;
        played.push_back({episode.total, episode.length});
        if (!movie || episode.environment > 0) continue;
        movie->write(config_.record);
        recorded_return_ = episode.total;
        movie.reset();
      }
      runner.episodes().clear();
    }
    return played;
  }

  std::string summarise(const std::vector<double>& returns, std::int64_t steps) const {
    const auto count = static_cast<double>(returns.size());
    const double mean = std::reduce(returns.begin(), returns.end()) / count;
    double squares = 0;
    for (const double total : returns) squares += (total - mean) * (total - mean);
    OrderedJson summary{{"status", "completed"},
                        {"steps", step_},
                        {"episodes", returns.size()},
                        {"env_steps", steps},
                        {"mean_return", mean},
                        {"std_return", std::sqrt(squares / count)},
                        {"min_return", std::ranges::min(returns)},
                        {"max_return", std::ranges::max(returns)},
                        {"mean_length", static_cast<double>(steps) / count}};
    if (records())
      summary.update({{"record", config_.record.string()}, {"recorded_return", recorded_return_}});
    return summary.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  }

  Node& node_;
  EvaluateConfig config_;
  const JobContext& context_;
  Rendezvous rendezvous_;
  std::size_t episodes_;  // This rank's.
  std::size_t count_ = 0;
  std::unique_ptr<rl::Environments> environments_;
  std::optional<Model> model_;
  std::vector<float> weights_;
  std::int64_t step_ = 0;
  double recorded_return_ = 0;
};

}  // namespace

std::optional<Error> play_back(Transport& transport, Clock& clock, const EvaluateConfig& config,
                               const JobContext& context, std::string& summary) {
  Node node(transport, clock, {config.timeout, context.interrupted, context.abandon});
  return node.conduct([&] { summary = Playback(node, config, context).run(); });
}

}  // namespace drover
