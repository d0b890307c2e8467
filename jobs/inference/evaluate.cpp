#include "drover/jobs/inference/evaluate.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>
#include <map>

#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/inference/confusion.h"
#include "drover/jobs/inference/saved_model.h"
#include "drover/jobs/inference/testers.h"
#include "drover/jobs/resources/device_context.h"
#include "drover/jobs/resources/hardware.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/runtime/placement.h"
#include "drover/workers/nn/assessment.h"
#include "drover/workers/select/speeds.h"

namespace drover {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Score, rows, loss, correct, weight)

namespace {

using Json = nlohmann::json;
/// Samples of each class, by owner.
using SamplesByOwner = std::map<std::uint32_t, SampleCounts>;

class Evaluation {
 public:
  Evaluation(Node& node, EvaluateConfig config, const JobContext& context)
      : node_(node),
        config_(std::move(config)),
        context_(context),
        rendezvous_(node, config_.stall_timeout) {}

  std::string run() {
    share_.memory =
        share_memory(node_, rendezvous_, workers_only(node_.size()).workers, probe_machine());
    RankInfo mine;
    in_task("loading its data", [&] { mine = load(); });
    const DeviceContext device_context =
        open_lone_device(node_, rendezvous_, config_, context_, mine);
    if (config_.testing.chooses()) keep_chosen_rows();

    Score score;
    Assessment assessment(problem());
    Confusion confusion = blank_confusion(problem());
    in_task("scoring its rows", [&] {
      const auto visit = [&](ConstFloats outputs, std::span<const float> targets) {
        assessment.add(*device_context.device, outputs, targets);
        if (!confusion.empty())
          count_predictions(model_->interpret(*device_context.device, outputs,
                                              targets.size() / problem().target_stride()),
                            targets, confusion);
      };
      score = model_->score(*device_context.device, std::move(data_), visit, share_);
    });
    report_warnings(rendezvous_, warnings_, context_.console);
    const std::vector<Json> parts =
        gather({score, assessment.sums(), model_->manifest().progress.steps, confusion});
    return node_.rank() == 0 ? summarise(parts) : "";
  }

 private:
  const Problem& problem() const { return model_->manifest().problem; }

  void in_task(std::string_view activity, const std::function<void()>& work) {
    node_.run({work}, config_.stall_timeout, activity);
  }

  std::vector<Json> gather(const Json& mine) {
    std::vector<Json> all;
    for (const std::string& text : rendezvous_.gather(mine.dump(), "evaluating"))
      all.push_back(Json::parse(text));
    return all;
  }

  RankInfo load() {
    if (node_.rank() == 0) verify_checkpoint(checkpoint_at(config_.checkpoint));
    model_.emplace(config_.checkpoint);
    if (model_->is_table()) config_.gpu.prefer_cpu();
    RankInfo info{probe_machine(), find_gpus(config_.gpu.device)};
    const bool has_test = brings_test_split(config_.data);
    if (config_.split == Split::test && !has_test) {
      throw InputError(config_.data.path, "it has no test split; leave --split out");
    }
    // Those who can be chosen are the logical clients, or else the ranks.
    Partition partition = config_.selection.partition;
    if (config_.testing.chooses() && partition.clients == 0) partition.clients = node_.size();
    Source source = model_->reading(config_.data);
    // The chosen rows are picked in memory.
    if (config_.testing.chooses()) source.max_memory = std::numeric_limits<double>::infinity();
    data_ = load_split(source, config_.split.value_or(has_test ? Split::test : Split::train),
                       share_, problem().schema, partition);
    if (data_.rows() > 0)
      check_test(problem(), Profile::of(data_, problem().goal()), config_.data.path);
    return info;
  }

  /// Regression has one category.
  std::size_t categories() const { return std::max<std::size_t>(1, problem().classes.size()); }

  void keep_chosen_rows() {
    const std::vector<float> targets = problem().targets(data_);
    const auto category = [&](std::size_t row) {
      return categories() == 1 ? 0 : static_cast<std::size_t>(targets[2 * row]);
    };
    SamplesByOwner held;
    for (std::size_t row = 0; row < data_.rows(); ++row) {
      ++held.try_emplace(data_.owners[row], categories()).first->second[category(row)];
    }

    const std::vector<Json> all_held = gather(held);
    SamplesByOwner wanted;
    if (node_.rank() == 0) in_task("choosing participants", [&] { wanted = choose(all_held); });
    wanted = Json::parse(rendezvous_.broadcast(Json(wanted).dump())).get<SamplesByOwner>();

    std::vector<std::uint32_t> rows;
    for (std::uint32_t row = 0; row < data_.rows(); ++row) {
      const auto owner = wanted.find(data_.owners[row]);
      if (owner != wanted.end() && owner->second[category(row)]-- > 0) rows.push_back(row);
    }
    data_ = data_.pick(rows);
  }

  SamplesByOwner choose(const std::vector<Json>& all_held) {
    const std::size_t clients = config_.selection.partition.clients;
    TesterPool pool{.categories = {"rows"}};
    if (categories() > 1) pool.categories = problem().class_names();
    for (const ClientSpeed& speed : client_speeds(
             config_.selection.profiles, clients > 0 ? clients : node_.size(), config_.seed)) {
      pool.names.push_back(std::to_string(pool.names.size()));
      pool.profiles.push_back({SampleCounts(categories()), speed.ms_per_sample, speed.bandwidth});
    }
    for (const Json& held : all_held) {
      for (auto& [owner, counts] : held.get<SamplesByOwner>())
        pool.profiles.at(owner).samples = std::move(counts);
    }

    TestingRequest request = config_.testing;
    request.model_size = model_->bytes();
    SamplesByOwner wanted;
    for (Assignment& assignment : choose_testers(pool, request, config_.seed, selection_)) {
      wanted[assignment.client] = std::move(assignment.samples);
    }
    return wanted;
  }

  std::string summarise(const std::vector<Json>& parts) const {
    const std::int64_t steps = model_->manifest().progress.steps;
    Score score;
    Assessment assessment(problem());
    for (const Json& part : parts) {
      if (part[2] != steps)
        throw InputError(config_.checkpoint.string(),
                         "the ranks read different checkpoints; evaluate a copy");
      if (part[0]["loss"].is_null())
        throw InputError(
            config_.data.path,
            "its loss is not finite; check that it is scaled as the training data was");
      score += part[0].get<Score>();
      assessment.merge(part[1].get<std::vector<double>>());
    }
    if (score.rows == 0)
      throw InputError(config_.data.path,
                       "there is no row to score; check the data, and what was asked of it");

    nlohmann::ordered_json summary{
        {"status", "completed"}, {"steps", steps}, {"samples", score.rows}};
    for (const auto& [name, value] : assessment.figures(score)) summary["test_" + name] = value;
    if (problem().is_clustering()) summary["inertia"] = score.loss;
    add_confusion(parts, summary);
    if (config_.testing.chooses()) summary["selection"] = selection_;
    return summary.dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  void add_confusion(const std::vector<Json>& parts, nlohmann::ordered_json& summary) const {
    Confusion total = blank_confusion(problem());
    for (std::size_t truth = 0; truth < total.size(); ++truth) {
      for (const Json& part : parts) {
        std::ranges::transform(total[truth], part[3][truth].get<std::vector<std::int64_t>>(),
                               total[truth].begin(), std::plus());
      }
    }
    if (!total.empty()) summary["classes"] = problem().class_names(), summary["confusion"] = total;
    if (const std::string table = describe(total, problem()); !table.empty())
      context_.console.say(table.substr(0, table.size() - 1));
  }

  Node& node_;
  EvaluateConfig config_;
  const JobContext& context_;
  Rendezvous rendezvous_;

  Warnings warnings_;
  Share share_{.index = static_cast<std::size_t>(node_.rank()),
               .count = static_cast<std::size_t>(node_.size()),
               .stop = node_.stop_token(),
               .warnings = &warnings_};
  std::optional<SavedModel> model_;
  Dataset data_;
  nlohmann::ordered_json selection_ = nlohmann::ordered_json::object();
};

}  // namespace

std::optional<Error> evaluate(Transport& transport, Clock& clock, const EvaluateConfig& config,
                              const JobContext& context, std::string& summary) {
  Node node(transport, clock, {config.timeout, context.interrupted, context.abandon});
  return node.conduct([&] { summary = Evaluation(node, config, context).run(); });
}

}  // namespace drover
