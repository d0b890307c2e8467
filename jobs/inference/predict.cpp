#include "drover/jobs/inference/predict.h"

#include <algorithm>
#include <cstring>

#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/inference/predictions.h"
#include "drover/jobs/inference/saved_model.h"
#include "drover/jobs/resources/device_context.h"
#include "drover/jobs/resources/memory.h"
#include "drover/jobs/runtime/placement.h"

namespace drover {
namespace {

class Predictor {
 public:
  Predictor(Node& node, PredictConfig config, const JobContext& context)
      : node_(node),
        config_(std::move(config)),
        context_(context),
        rendezvous_(node, config_.stall_timeout) {}

  std::string run() {
    share_.memory =
        share_memory(node_, rendezvous_, workers_only(node_.size()).workers, probe_machine());
    RankInfo mine;
    in_task("loading the model", [&] { mine = load(); });
    const DeviceContext device_context =
        open_lone_device(node_, rendezvous_, config_, context_, mine);
    const Problem& problem = model_->manifest().problem;

    Predictions all(problem, config_.probabilities);
    for (const std::string& path : paths_) {
      Predictions share(problem, config_.probabilities);
      in_task("predicting", [&] { predict_share(path, *device_context.device, share); });
      const std::span<const double> values = share.values();
      interleave(
          rendezvous_.gather({reinterpret_cast<const char*>(values.data()), values.size_bytes()},
                             "predicting"),
          all);
    }
    report_warnings(rendezvous_, warnings_, context_.console);
    if (node_.rank() > 0) return "";
    if (config_.out.empty()) return all.text();
    in_task("writing to --out", [&] { all.write(config_.out); });
    return "";
  }

 private:
  void in_task(std::string_view activity, const std::function<void()>& work) {
    node_.run({work}, config_.stall_timeout, activity);
  }

  RankInfo load() {
    if (node_.rank() == 0) verify_checkpoint(checkpoint_at(config_.checkpoint));
    const SavedModel& model = model_.emplace(config_.checkpoint);
    if (config_.probabilities && model.manifest().problem.classes.empty()) {
      throw InputError(
          "this model predicts a number, so it has no --probabilities; leave that out");
    }
    if (model.is_table()) config_.gpu.prefer_cpu();
    paths_ = files_of(config_.data.path);
    return {probe_machine(), find_gpus(config_.gpu.device)};
  }

  void predict_share(const std::string& path, Device& device, Predictions& mine) {
    const SavedModel& model = model_.value();
    const Problem& problem = model.manifest().problem;
    Source source = model.reading(config_.data);
    source.path = path;
    source.labelled = false;
    Dataset data = load_split(
        source, config_.split.value_or(brings_test_split(source) ? Split::test : Split::train),
        share_, problem.schema);
    if (data.rows() == 0) return;
    check_test(problem, {data.storage, data.shape}, path);

    const auto keep = [&](ConstFloats outputs, std::span<const float> targets) {
      mine.add(model.interpret(device, outputs, targets.size()));
    };
    model.score(device, std::move(data), keep, share_);
  }

  /// Rows were dealt in turn.
  static void interleave(const std::vector<std::string>& shares, Predictions& all) {
    const std::size_t bytes = all.width() * sizeof(double);
    std::vector<double>& values = all.values();
    for (std::size_t at = 0; !shares.empty() && at < shares.front().size(); at += bytes) {
      for (const std::string& share : shares) {
        if (at + bytes > share.size()) break;
        values.resize(values.size() + all.width());
        std::memcpy(&values[values.size() - all.width()], &share[at], bytes);
      }
    }
  }

  Node& node_;
  PredictConfig config_;
  const JobContext& context_;
  Rendezvous rendezvous_;
  Warnings warnings_;
  Share share_{.index = static_cast<std::size_t>(node_.rank()),
               .count = static_cast<std::size_t>(node_.size()),
               .stop = node_.stop_token(),
               .by_rows = true,
               .warnings = &warnings_};
  std::optional<SavedModel> model_;
  std::vector<std::string> paths_;
};

}  // namespace

std::optional<Error> predict(Transport& transport, Clock& clock, const PredictConfig& config,
                             const JobContext& context, std::string& text) {
  Node node(transport, clock, {config.timeout, context.interrupted, context.abandon});
  return node.conduct([&] { text = Predictor(node, config, context).run(); });
}

}  // namespace drover
