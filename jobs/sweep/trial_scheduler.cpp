#include "drover/jobs/sweep/trial_scheduler.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/metrics/sweep_results.h"

namespace drover {
namespace {

namespace fs = std::filesystem;
using State = Standing::State;

constexpr std::size_t kMostRowsShown = 40;
constexpr std::string_view kResultsFile = "sweep.h5";

/// Whether `asked` is the stored sweep, perhaps with more trials.
bool continues(const SweepRecord& asked, const SweepRecord& stored) {
  const auto flags = &SweepRecord::Trial::flags;
  const auto shared_flags = [](Settings settings) {
    settings.erase("metric");  // The sweep's own is what counts.
    return settings;
  };
  return asked.command == stored.command &&
         shared_flags(asked.common) == shared_flags(stored.common) && asked.rungs == stored.rungs &&
         asked.reduction == stored.reduction &&
         (asked.metric.name.empty() ||
          on_validation(asked.metric.name) == on_validation(stored.metric.name)) &&
         std::ranges::mismatch(stored.trials, asked.trials, {}, flags, flags).in1 ==
             stored.trials.end();
}

}  // namespace

TrialScheduler::TrialScheduler(Node& node, Console& console, const SweepConfig& config,
                               std::optional<SweepRecord> asked,
                               std::vector<std::vector<int>> groups)
    : node_(node),
      console_(console),
      config_(config),
      groups_(std::move(groups)),
      launched_(node.clock().now()),
      folder_(config.out),
      idle_groups_(groups_.size()),
      writer_(node.clock()) {
  std::iota(idle_groups_.begin(), idle_groups_.end(), 0);
  folder_.check();
  if (fs::exists(RunFolder(config.out).checkpoint()))
    throw InputError(config.out.string(), "it holds a run, not a sweep; choose another --out");
  if (!config.dry_run) folder_.claim(node.stop_token());
  if (!config.dry_run && asked) folder_.make(node.stop_token());
  adopt(std::move(asked));
  asha_.emplace(record_);
  std::ptrdiff_t to_go = 0;
  for (const SweepRecord::Replicates& setting : record_.settings()) {
    for (const std::size_t trial : setting) {
      Standing& standing = record_.trials[trial].standing;
      if (standing.state == State::failed) standing = {};  // Its cause may have been mended.
      if (standing.ended()) continue;
      ++to_go;
      if (standing.state != State::paused) waiting_.push_back(trial);
    }
  }
  console_.say(fmt::format(
      "sweep of {}{}, on {} of {}; {}", counted(std::ssize(record_.trials), "trial"),
      to_go < std::ssize(record_.trials) ? fmt::format(" ({} to go)", to_go) : "",
      counted(std::ssize(groups_), "group"), counted(std::ssize(groups_.front()), "rank"),
      record_.rungs.empty()
          ? "no halving"
          : fmt::format("rungs at {:.3g} of each", fmt::join(record_.rungs, ", "))));
  if (config.dry_run) {
    console_.say(trim(describe_sweep(record_, record_.trials.size())));
  } else {
    open_folder();
  }
}

void TrialScheduler::adopt(std::optional<SweepRecord> asked) {
  const std::string out = config_.out.string();
  std::optional<SweepRecord> stored = config_.resume ? SweepRecord::read(out) : std::nullopt;
  if (!stored && !config_.overwrite) {
    if (is_there(SweepRecord::file_in(out)))
      throw InputError(out,
                       "it already holds a sweep; add --resume to continue it or --overwrite to "
                       "replace it, or choose another --out");
    folder_.require_none_of(files(),
                            "but no sweep.json to resume; give --overwrite to replace it, or "
                            "choose another folder");
  }
  if (!stored && !asked)
    throw InputError(out,
                     "it holds no sweep to resume; check the path, or give the whole command line");
  if (stored && asked) {
    if (!continues(*asked, *stored))
      throw InputError(out,
                       "it holds a sweep with other flags or trials; give only --out and --resume "
                       "to continue that, or choose another --out");
    stored->trials.insert(stored->trials.end(), asked->trials.begin() + std::ssize(stored->trials),
                          asked->trials.end());
  }
  resumed_ = stored.has_value();
  record_ = stored ? std::move(*stored) : std::move(asked).value();
}

void TrialScheduler::open_folder() {
  const auto write = [&](const fs::path& folder) {
    replace_file(SweepRecord::file_in(folder), record_.json());
  };
  if (resumed_) {
    folder_.resume(files(), [&] { write(config_.out); });
  } else {
    folder_.start(files(), write);
  }
}

OutFolder::Paths TrialScheduler::trial_folders() const {
  OutFolder::Paths folders;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(config_.out, ignored)) {
    const std::string name = entry.path().filename();
    const std::optional<std::int64_t> number = parse_integer(name.substr(name.find('-') + 1));
    if (number && name == SweepRecord::name_of(*number)) folders.push_back(entry.path());
  }
  return folders;
}

OutFolder::Paths TrialScheduler::files() const {
  OutFolder::Paths all = trial_folders();
  all.insert(all.end(), {config_.out / kResultsFile, SweepRecord::file_in(config_.out)});
  return all;
}

void TrialScheduler::begin() {
  employ_idle_groups();
}

void TrialScheduler::employ_idle_groups() {
  const bool stopping = node_.interrupted() || disk_fault_ || config_.dry_run;
  for (; !stopping && !waiting_.empty() && !idle_groups_.empty();
       waiting_.pop_front(), idle_groups_.pop_front()) {
    const std::size_t trial = waiting_.front();
    running_[trial] = false;
    Settings flags = record_.flags_of(trial);
    flags["out"] = config_.out / SweepRecord::name_of(trial);
    flags["resume"] = "true";
    flags.emplace("timeout", fmt::format("{}", config_.timeout));
    const std::string text = pack_settings(flags);
    for (const int rank : groups_[idle_groups_.front()])
      node_.send(rank, wire::RunTrial{trial}, node_.transport().copy_of(text));
  }
  if (!running_.empty()) return;
  for (int rank = 0; rank < node_.size(); ++rank) node_.send(rank, wire::EndSweep{});
}

/// One that is still saving is queued once it has ended.
void TrialScheduler::release(const Asha::Released& trials) {
  for (const std::size_t trial : trials) {
    if (!running_.contains(trial)) waiting_.push_front(trial);
  }
}

void TrialScheduler::handle(Message message) {
  Standing standing = Standing::from_json(message.payload.text());
  if (message.is<wire::AtRung>()) {
    const auto [trial, rung] = message.as<wire::AtRung>();
    const Asha::Released released = asha_.value().reach_rung(trial, rung, standing);
    const bool goes_on = std::ranges::count(released, trial) > 0;
    running_.at(trial) = !goes_on;
    node_.send(message.source, wire::Ruling{goes_on});
    release(released);
  } else {
    end_trial(message.as<wire::TrialEnded>(), std::move(standing));
  }
  employ_idle_groups();
  unsaved_ = true;
  save();
}

void TrialScheduler::end_trial(const wire::TrialEnded& ended, Standing standing) {
  const bool halted = running_.at(ended.trial);
  if (ended.disk_fault) {
    standing.state = State::interrupted;  // It is no verdict on the trial.
    if (!disk_fault_) disk_fault_ = standing.error;
  } else if (standing.state == State::interrupted && !halted && !node_.interrupted()) {
    standing.state = State::stopped;  // By its own --max-time.
  }
  refused_ += ended.bad_input ? 1 : 0;
  release(asha_.value().end_trial(ended.trial, standing));
  running_.erase(ended.trial);
  idle_groups_.push_back(ended.group);
  if (halted && record_.trials[ended.trial].standing.state == State::interrupted) {
    release({ended.trial});
  } else {
    announce(ended.trial);
  }
}

void TrialScheduler::announce(std::size_t trial) const {
  const Standing& noted = record_.trials[trial].standing;
  const std::optional<double> score = record_.score(trial);
  std::string line = fmt::format("{} {:<11}", SweepRecord::name_of(trial), state_name(noted.state));
  if (score) line += fmt::format(" {} {:<8.5g}", record_.metric.name, *score);
  for (const auto& [name, value] : record_.trials[trial].flags)
    line += fmt::format(" {}={}", name, printable(value));
  console_.say(noted.error.empty() ? line : line + ": " + printable(noted.error));
}

/// A save takes time in proportion to the trials, so the more there are, the less often it comes.
/// A trial whose end was not saved ends again at once, from its own checkpoint.
void TrialScheduler::save() {
  constexpr double kIdleFactor = 20;
  try {
    const Seconds began = node_.clock().now();
    if (writer_.busy() || !unsaved_ || began < next_save_) return;
    unsaved_ = false;
    writer_.start([this, began, record = record_] {
      const std::string text = record.json();
      const Seconds ready = node_.clock().now();
      next_save_ = ready + kIdleFactor * (ready - began);
      folder_.verify();
      replace_file(SweepRecord::file_in(config_.out), text);
    });
  } catch (const Error& error) {
    if (!disk_fault_) disk_fault_ = error.what();
  }
}

std::optional<Error> TrialScheduler::failure() const {
  if (disk_fault_) return Error(*disk_fault_);
  if (record_.count(State::failed) == record_.trials.size())
    return Error("every trial failed; the first: " + record_.trials.front().standing.error);
  if (!record_.finished() || record_.best()) return std::nullopt;
  return Error(
      fmt::format("no trial has a {}; choose another --metric, or let the trials run for longer",
                  record_.metric.name.empty() ? "score" : record_.metric.name));
}

void TrialScheduler::write_results(const std::string& summary) const {
  folder_.verify();
  replace_file(SweepRecord::file_in(config_.out), record_.json());
  write_sweep_file(record_, config_.out / kResultsFile);
  folder_.write_summary(summary);
}

TrialScheduler::Ending TrialScheduler::conclude() {
  try {
    writer_.finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the file is written again below.
  }
  std::optional<Error> error = failure();
  if (error && !resumed_ && refused_ == record_.trials.size()) {
    folder_.verify();
    for (const fs::path& trial : trial_folders()) fs::remove_all(trial);
    folder_.undo_start(*error);
  }

  const Seconds wall_seconds = node_.clock().now() - launched_;
  const auto summarise = [&] {
    const Status status = error                ? Status::failed
                          : record_.finished() ? Status::completed
                                               : Status::interrupted;
    return Ending{status, summarise_sweep(record_, status, wall_seconds, config_.out)};
  };
  try {
    write_results(summarise().summary);
  } catch (const Error& fault) {
    if (!disk_fault_) disk_fault_ = fault.what();
    error = failure();
  }
  Ending ending = summarise();
  if (ending.status == Status::completed) folder_.discard_replaced();

  std::string table = describe_sweep(record_, kMostRowsShown);
  table.pop_back();
  console_.say('\n' + table);
  if (ending.status == Status::interrupted)
    console_.say("stopped and saved; --resume continues the sweep" + folder_.mention_replaced());
  if (!error) return ending;
  const bool resumable = disk_fault_ && is_there(SweepRecord::file_in(config_.out));
  ending.error =
      Error(fmt::format("{}{}{}", error->what(),
                        resumable ? ". Once that is mended, --resume continues the sweep" : "",
                        folder_.mention_replaced()));
  return ending;
}

}  // namespace drover
