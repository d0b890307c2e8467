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
#include "drover/jobs/runtime/policy_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/rl/algorithms/algorithms.h"
#include "drover/rl/envs/movie.h"
#include "drover/rl/policy/env_runner.h"

namespace drover {
namespace {

using OrderedJson = nlohmann::ordered_json;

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
    const std::filesystem::path path = checkpoint_at(config_.checkpoint);
    const Manifest manifest = verify_checkpoint(path);
    const Settings stored = complete_policy_settings(manifest.settings);
    const PolicyConfig design = policy_design_flags().pick(stored);
    greedy_ = config_.greedy || rl::algorithms().at(setting(stored, "algorithm")).greedy;

    // No run has a launch of this number, so these episodes are not among those trained on.
    rl::EnvironmentOptions options = design.suited(
        environment_options(config_, config_.env, node_.rank(), -1, node_.stop_token()));
    count_ = options.count = std::clamp<std::size_t>(episodes_, 1, options.count);
    options.watched = records();
    environments_ = rl::make_environments(options);

    const rl::Spaces& spaces = environments_->spaces();
    if (manifest.spaces != spaces.describe()) {
      throw InputError(path.string(), fmt::format("its policy is for {}, but {} has {}",
                                                  printable(manifest.spaces),
                                                  printable(options.name), spaces.describe()));
    }
    model_.emplace(rl::design_policy(design.policy(), spaces));
    weights_.resize(model_->size());
    buffers_ = model_->initial_buffers();
    read_checkpoint(path, [&](const hdf5::Object& file) {
      step_ = file.open("progress").get<std::int64_t>("steps");
      read_tensors(file.open("model"), model_->parameters(), weights_);
      read_tensors(file.open("model"), model_->buffers(), buffers_);
    });
    return {probe_machine(), find_gpus(config_.gpu.device)};
  }

  OrderedJson play(Device& device) {
    const Mirror<float> weights(device, weights_);
    rl::EnvRunner runner(device, *environments_,
                         {model_.value().architecture(), count_,
                          stream_key(config_.seed, Purpose::actions, node_.rank(), -1), greedy_});
    runner.normalise(buffers_);
    std::optional<rl::Movie> movie;
    if (records()) movie.emplace(environments_->natural_rate());

    const auto step = [&] {
      throw_if_stopped(node_.stop_token());
      if (movie) movie->add(environments_->picture());
      runner.decide(weights.on_device());
      runner.step();
      if (!movie || !rl::resets(runner.endings().front())) return;
      movie->write(config_.record);
      recorded_return_ = std::ranges::find(runner.episodes(), 0, &rl::Episode::environment)->total;
      movie.reset();
    };
    OrderedJson played = OrderedJson::array();
    for (const rl::Episode& episode : rl::play_episodes(runner, episodes_, step))
      played.push_back({episode.total, episode.length});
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
  std::vector<float> weights_, buffers_;
  bool greedy_ = false;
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
