#include "drover/jobs/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"
#include "drover/ps/protocol.h"

namespace drover {
namespace {

using Rows = wire::Evaluate::Rows;

constexpr Seconds kMetricsPeriod = 5;
/// One push to make, and one to go on with while the next grant is on its way.
constexpr std::int64_t kLeastLead = 2;

/// Three reports' worth: enough that a worker never runs dry, and little to wait for at a pause.
std::int64_t lead_for(std::int64_t pushes, Seconds seconds, Seconds report_period) {
  const double lead = 3 * report_period * static_cast<double>(pushes) / std::max(seconds, 1e-6);
  return std::max<std::int64_t>(kLeastLead, std::llround(std::min(lead, 1e4)));
}

}  // namespace

Coordinator::Coordinator(Node& node, const Plan& plan, StartingPoint start, Console& console,
                         Seconds launched)
    : node_(node),
      clock_(node.clock()),
      plan_(plan),
      config_(plan.config),
      console_(console),
      start_(std::move(start)),
      launched_(launched),
      folder_(config_.out),
      mailbox_(node, Channel::coordinator),
      ledger_(config_.consistency.sync, plan.groups, plan.itineraries, start_.manifest.progress,
              plan.end,
              [this](int worker, wire::Grant grant) {
                node_.send(plan_.placement.workers[worker], grant);
              }),
      journal_(plan, clock_, console, start_.manifest, std::exchange(start_.metrics, {})),
      leads_(plan.workers(), kLeastLead),
      step_saved_(start_.manifest.progress.steps),
      step_on_disk_(step_saved_),
      writer_(clock_) {}

void Coordinator::open_folder() {
  folder_.open();
  try {
    if (!start_.resumed) {
      write_checkpoint(folder_.checkpoint(), start_.manifest, plan_.model, start_.arrays,
                       journal_.tables());
    }
    folder_.write_metrics(journal_.tables());
  } catch (const Error& error) {
    throw InputError(fmt::format("{}; make room, or choose another --out", error.what()));
  }
}

Summary Coordinator::run() {
  load_shards();
  Status status = train();
  save();  // First, for there may be little time.
  if (meets_target(evaluate(true)) && status == Status::completed) status = Status::target_reached;
  for (const int rank : plan_.placement.workers) node_.send(rank, wire::Dismiss{});

  writer_.finish();
  write_metrics(journal_.tables());
  Summary summary = summarise(status);
  folder_.write_summary(summary);
  if (status == Status::interrupted) {
    console_.say(fmt::format("stopped at step {} and saved; --resume continues the run",
                             format_count(summary.progress.steps)));
  }
  return summary;
}

Status Coordinator::train() {
  const auto target_met = [&] { return meets_target(evaluate(config_.target_loss.has_value())); };
  if (start_.resumed && (config_.target_accuracy || config_.target_loss) && target_met())
    return Status::target_reached;
  last_checkpoint_ = last_metrics_ = clock_.now();
  while (!plan_.end.reached_by(ledger_.progress())) {
    if (out_of_time()) return Status::interrupted;
    const Milestone milestone = plan_.milestone_after(ledger_.progress());
    advance(milestone);
    if (plan_.end.reached_by(ledger_.progress())) break;
    if (milestone.reached_by(ledger_.progress()) && target_met()) {
      return Status::target_reached;
    }
    if (checkpoint_due()) save();
  }
  return Status::completed;
}

/// Trains up to `limit`, or until there is reason to pause. Returns with every worker idle.
void Coordinator::advance(Milestone limit) {
  journal_.resume();
  for (int worker = 0; worker < plan_.workers(); ++worker)
    ledger_.grant(worker, leads_[worker], limit);
  while (!ledger_.settled()) {
    const auto report =
        receive([&] {
          const int worker = ledger_.laggard();
          return fmt::format("a step from {}worker {} ({})",
                             plan_.groups.around(worker).size() > 1 ? "the group of " : "", worker,
                             node_.transport().describe(plan_.placement.workers[worker]));
        }).as<wire::Report>();
    const auto worker = static_cast<int>(report.worker);
    const std::int64_t pushes = report.pushes - ledger_.pushes_of(worker);
    const std::int64_t with_rows = ledger_.record(worker, report.pushes);
    if (pushes > 0) {
      leads_[worker] =
          lead_for(pushes, report.compute_seconds + report.wait_seconds, plan_.report_period);
    }
    if (!out_of_time() && !checkpoint_due()) ledger_.grant(worker, leads_[worker], limit);
    journal_.note(report, with_rows, ledger_.progress());
    publish_metrics();
  }
  journal_.pause();
}

bool Coordinator::out_of_time() const {
  return node_.interrupted() || clock_.now() - launched_ >= config_.max_time.value_or(kNever);
}

bool Coordinator::checkpoint_due() {
  // On a disk that cannot keep up, checkpoints come less often, and training does not wait.
  return config_.checkpoint_every > 0 &&
         clock_.now() - last_checkpoint_ >= config_.checkpoint_every && !writer_.busy();
}

/// All workers' scores. Throws if the model has diverged.
wire::Evaluation Coordinator::score(Rows rows) {
  std::vector<wire::Evaluation> parts(plan_.workers());
  for (const int rank : plan_.placement.workers) node_.send(rank, wire::Evaluate{rows});
  collect(plan_.placement.workers, &wire::Evaluation::worker, "an evaluation",
          [&](const wire::Evaluation& part, const Payload&) { parts[part.worker] = part; });
  wire::Evaluation total{.squared_norm = parts[0].squared_norm};
  for (const wire::Evaluation& part : parts) {  // In worker order, so that the sums repeat.
    total.train += part.train;
    total.test += part.test;
  }
  if (!std::isfinite(total.train.loss)) {
    throw Error(fmt::format("the loss is not finite after step {}; lower --lr, or scale the data",
                            ledger_.progress().steps));
  }
  return total;
}

Quality Coordinator::evaluate(bool training_rows_too) {
  if (node_.interrupted()) return {};
  const bool has_test = plan_.facts.test_rows > 0;
  const auto [worker, train, test, squared_norm] =
      training_rows_too || has_test ? score(training_rows_too ? Rows::all : Rows::test)
                                    : wire::Evaluation();
  Quality quality;
  if (train.rows == plan_.rows)
    quality.train_loss = train.mean_loss() + config_.optimizer.l2 / 2 * squared_norm;
  if (has_test && std::cmp_equal(test.rows, plan_.facts.test_rows)) {
    quality.test_loss = test.mean_loss();
    if (plan_.classifies()) {
      quality.test_accuracy = test.accuracy();
    } else {
      quality.test_mse = 2 * test.mean_loss();
    }
  }
  journal_.note(quality);
  return quality;
}

bool Coordinator::meets_target(const Quality& quality) const {
  return (config_.target_accuracy && quality.test_accuracy >= config_.target_accuracy) ||
         (config_.target_loss && quality.train_loss && *quality.train_loss <= *config_.target_loss);
}

void Coordinator::load_shards() {
  const ModelArrays arrays = std::move(start_.arrays);
  int shard = 0;
  for (const int rank : plan_.keepers()) {
    const Range range = plan_.sharding.range_of(plan_.replicated ? 0 : shard++);
    Payload image = node_.transport().buffer(arrays.size() * range.size() * sizeof(float));
    auto into = image.as<float>(arrays.size() * range.size()).begin();
    for (const auto& array : arrays) into = std::ranges::copy(range.of(std::span(array)), into).out;
    node_.send(rank, wire::Load{start_.manifest.progress}, std::move(image));
  }
  collect(plan_.keepers(), &wire::Loaded::shard, "the model to load",
          [](const wire::Loaded&, const Payload&) {});
}

void Coordinator::save() {
  const Progress progress = ledger_.progress();
  last_checkpoint_ = clock_.now();
  if (std::exchange(step_saved_, progress.steps) == progress.steps) return;
  score(Rows::one_batch);  // A model that has diverged must not replace one that had not.
  writer_.finish();        // So that rank 0 holds one copy of the model at most.

  ModelArrays arrays(1 + start_.manifest.state_names.size());
  for (std::vector<float>& array : arrays) array.resize(plan_.sharding.size());
  for (const int rank : plan_.sharding.ranks()) node_.send(rank, wire::Save{});
  collect(plan_.sharding.ranks(), &wire::Saved::shard, "a shard to save",
          [&](const wire::Saved& saved, const Payload& image) {
            if (saved.progress != progress) {
              throw Error(fmt::format("server {} has applied {} updates where {} were made",
                                      saved.shard, saved.progress.steps, progress.steps));
            }
            const Range range = plan_.sharding.range_of(static_cast<int>(saved.shard));
            const std::span<const float> values = image.as<float>(arrays.size() * range.size());
            for (std::size_t i = 0; i < arrays.size(); ++i) {
              std::ranges::copy(values.subspan(i * range.size(), range.size()),
                                range.of(std::span(arrays[i])).begin());
            }
          });

  const Summary so_far = summarise(Status::interrupted);
  Manifest manifest = start_.manifest;
  manifest.progress = progress;
  manifest.positions = ledger_.positions();
  manifest.train_seconds = so_far.train_seconds;
  manifest.wall_seconds = so_far.wall_seconds;
  last_metrics_ = clock_.now();
  writer_.start([this, manifest, model = std::move(arrays), tables = journal_.tables()] {
    write_checkpoint(folder_.checkpoint(), manifest, plan_.model, model, tables);
    step_on_disk_ = manifest.progress.steps;
    write_metrics(tables);
  });
}

void Coordinator::publish_metrics() {
  if (writer_.busy() || clock_.now() - last_metrics_ < kMetricsPeriod) return;
  last_metrics_ = clock_.now();
  writer_.start([this, tables = journal_.tables()] { write_metrics(tables); });
}

void Coordinator::write_metrics(const std::vector<Table>& tables) {
  try {
    folder_.write_metrics(tables);
  } catch (const Error& error) {
    if (std::exchange(metrics_failed_, true)) return;
    console_.warn(
        fmt::format("{}; the run goes on, and its checkpoints hold the metrics too", error.what()));
  }
}

Summary Coordinator::summarise(Status status) const {
  Summary summary = journal_.summary();
  summary.status = status;
  summary.wall_seconds = start_.manifest.wall_seconds + clock_.now() - launched_;
  return summary;
}

Summary Coordinator::record_failure(const Error& error) {
  // The first error is the one to report, even if the disk is what failed.
  const auto attempt = [](const std::function<void()>& write) {
    try {
      write();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  attempt([&] { writer_.finish(); });
  journal_.pause();
  Summary summary = summarise(Status::failed);
  summary.error = fmt::format("{}. The last good checkpoint, of step {}, is {}", error.what(),
                              step_on_disk_.load(), printable(folder_.checkpoint().string()));
  attempt([&] { folder_.write_metrics(journal_.tables()); });
  attempt([&] { folder_.write_summary(summary); });
  return summary;
}

Message Coordinator::receive(const std::function<std::string()>& culprit) {
  std::optional<Message> message = mailbox_.receive(clock_.now() + config_.stall_timeout);
  if (!message) {
    throw Error(fmt::format("waited {:g} s for {}; if it needs longer, raise --stall-timeout",
                            config_.stall_timeout, culprit()));
  }
  return std::move(*message);
}

template <class Body, class Take>
void Coordinator::collect(const std::vector<int>& ranks, std::int64_t Body::*index,
                          std::string_view what, Take take) {
  std::vector<char> answered(ranks.size());
  for (std::size_t count = 0; count < ranks.size(); ++count) {
    const Message message = receive([&] {
      const int late = ranks[std::ranges::find(answered, 0) - answered.begin()];
      return fmt::format("{} on {}", what, node_.transport().describe(late));
    });
    const auto body = message.as<Body>();
    answered.at(body.*index) = 1;
    take(body, message.payload);
  }
}

}  // namespace drover
