#include "drover/jobs/inference/predict.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/inference/kept_columns.h"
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
    const bool in_parts = names_parts(config_.out);
    Predictions result =
        in_parts ? predict_own_part(*device_context.device) : gather_all(*device_context.device);
    report_warnings(rendezvous_, warnings_, context_.console);
    if (config_.out.empty()) return node_.rank() == 0 ? result.text() : "";
    if (in_parts || node_.rank() == 0)
      in_task("writing to --out",
              [&] { result.write(in_parts ? part_of(node_.rank()) : config_.out); });
    return "";
  }

 private:
  void in_task(std::string_view activity, const std::function<void()>& work) {
    node_.run({work}, config_.stall_timeout, activity);
  }

  RankInfo load() {
    if (node_.rank() == 0) verify_checkpoint(checkpoint_at(config_.checkpoint));
    const SavedModel& model = model_.emplace(config_.checkpoint);
    if (config_.probabilities && model.manifest().problem.goal() == Goal::regression) {
      throw InputError(
          fmt::format("this model predicts a {}, so it has no --probabilities; leave that out",
                      model.manifest().problem.is_clustering() ? "cluster" : "number"));
    }
    if (model.is_table()) config_.gpu.prefer_cpu();
    paths_ = files_of(config_.data.path);
    kept_.emplace(config_.kept_columns, source_of(paths_.front()));
    if (names_parts(config_.out) && node_.rank() == 0) clear_old_parts();
    return {probe_machine(), find_gpus(config_.gpu.device)};
  }

  std::filesystem::path part_of(int rank) const {
    std::string name = config_.out.filename().string();
    return config_.out.parent_path() / name.replace(name.find('*'), 1, fmt::format("{:05}", rank));
  }

  /// Those of a larger job would pass for this one's.
  void clear_old_parts() const {
    for (int rank = 0; exists(part_of(rank)); ++rank) {
      if (!config_.overwrite)
        throw InputError(fmt::format("{} exists; add --overwrite, or choose another --out",
                                     printable(part_of(rank).string())));
      if (rank >= node_.size()) remove(part_of(rank));
    }
  }

  Source source_of(const std::string& path) const {
    Source source = model_.value().reading(config_.data);
    source.path = path;
    source.labelled = false;
    return source;
  }

  Predictions blank() const {
    return {model_.value().manifest().problem, config_.probabilities, kept_.value().names()};
  }

  Predictions gather_all(Device& device) {
    Predictions all = blank();
    for (const std::string& path : paths_) {
      Predictions share = blank();
      in_task("predicting", [&] { predict_share(path, device, share); });
      all.interleave(rendezvous_.gather(share.pack(), "predicting"));
    }
    return all;
  }

  /// Only the ranks' counts of rows travel.
  Predictions predict_own_part(Device& device) {
    Predictions mine = blank();
    mine.show_numbers();
    double first = 0;
    for (const std::string& path : paths_) {
      const std::size_t before = mine.rows();
      in_task("predicting", [&] { predict_share(path, device, mine); });
      for (std::size_t i = 0; i < mine.rows() - before; ++i)
        mine.add_number(std::llround(first) +
                        static_cast<std::int64_t>(share_.index + i * share_.count));
      for (const std::string& rows :
           rendezvous_.gather(std::to_string(mine.rows() - before), "predicting"))
        first += parse_real(rows).value();
      first = share_numbers(rendezvous_, {first}).front();
    }
    return mine;
  }

  void predict_share(const std::string& path, Device& device, Predictions& mine) {
    const SavedModel& model = model_.value();
    const Problem& problem = model.manifest().problem;
    const Source source = source_of(path);
    const Split split =
        config_.split.value_or(brings_test_split(source) ? Split::test : Split::train);
    Dataset data = load_split(source, split, share_, problem.schema);
    if (data.rows() == 0) return;
    check_test(problem, {data.storage, data.shape}, path);
    kept_.value().read(source, split, share_, [&](std::string_view cell) { mine.add_kept(cell); });

    const auto keep = [&](ConstFloats outputs, std::span<const float> targets) {
      mine.add(model.interpret(device, outputs, targets.size() / problem.target_stride()));
    };
    model.score(device, std::move(data), keep, share_);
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
  std::optional<KeptColumns> kept_;
  std::vector<std::string> paths_;
};

}  // namespace

std::optional<Error> predict(Transport& transport, Clock& clock, const PredictConfig& config,
                             const JobContext& context, std::string& text) {
  Node node(transport, clock, {config.timeout, context.interrupted, context.abandon});
  return node.conduct([&] { text = Predictor(node, config, context).run(); });
}

}  // namespace drover
