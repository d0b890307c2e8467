#include "drover/jobs/sweep/director.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/run/run_folder.h"
#include "drover/jobs/sweep/protocol.h"
#include "drover/jobs/sweep/results.h"

namespace drover {
namespace {

namespace fs = std::filesystem;
using State = Standing::State;

constexpr std::size_t kMostRowsShown = 40;

/// Whether `asked` is the stored sweep, perhaps with more trials.
bool continues(const Scoreboard& asked, const Scoreboard& stored) {
  const auto flags = &Scoreboard::Trial::flags;
  return asked.command == stored.command && asked.common == stored.common &&
         asked.rungs == stored.rungs && asked.reduction == stored.reduction &&
         (asked.metric.empty() || asked.metric == stored.metric) &&
         std::ranges::mismatch(stored.trials, asked.trials, {}, flags, flags).in1 ==
             stored.trials.end();
}

}  // namespace

Director::Director(Node& node, Console& console, const Config& config,
                   std::optional<Scoreboard> asked, std::vector<std::vector<int>> groups)
    : node_(node),
      console_(console),
      config_(config),
      groups_(std::move(groups)),
      launched_(node.clock().now()),
      writer_(node.clock()) {
  const RunFolder folder(config.out);
  folder.check(true, true);
  if (fs::exists(folder.checkpoint()))
    throw InputError(config.out.string(), "it holds a run, not a sweep; choose another --out");
  if (!config.dry_run && (asked || fs::exists(config.out))) {
    fs::create_directories(config.out);
    lease_.emplace(config.out / "lock", node.stop_token());
  }
  adopt(std::move(asked));
  // What failed is tried again, for the cause may have been a full disk.
  for (std::size_t trial = 0; trial < board_.trials.size(); ++trial) {
    if (board_.trials[trial].standing.state > State::stopped) waiting_.push_back(trial);
  }
  console_.say(fmt::format(
      "sweep of {}{}, on {} of {}; {}", counted(std::ssize(board_.trials), "trial"),
      waiting_.size() < board_.trials.size() ? fmt::format(" ({} to go)", waiting_.size()) : "",
      counted(std::ssize(groups_), "group"), counted(std::ssize(groups_.front()), "rank"),
      board_.rungs.empty()
          ? "no halving"
          : fmt::format("rungs at {:.3g} of each", fmt::join(board_.rungs, ", "))));
  if (config.dry_run) {
    console_.say(trim(describe_sweep(board_, board_.trials.size())));
    return;
  }
  if (config.overwrite) clear_folder();
  fs::remove(config.out / "summary.json");  // No summary means not ended.
  replace_file(Scoreboard::file_in(config.out), board_.json());
}

void Director::adopt(std::optional<Scoreboard> asked) {
  const std::string out = config_.out.string();
  const bool used =
      fs::exists(Scoreboard::file_in(out)) || fs::exists(config_.out / Scoreboard::name_of(0));
  std::optional<Scoreboard> stored = config_.resume ? Scoreboard::read(out) : std::nullopt;
  if (used && !stored && !config_.overwrite)
    throw InputError(out,
                     "it already holds a sweep; add --resume to continue it or --overwrite to "
                     "replace it, or choose another --out");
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
  board_ = stored ? std::move(*stored) : std::move(asked).value();
}

void Director::clear_folder() const {
  fs::remove(config_.out / "sweep.h5");
  for (const fs::directory_entry& entry : std::vector(fs::directory_iterator(config_.out), {})) {
    const std::string name = entry.path().filename();
    const std::optional<std::int64_t> number = parse_integer(name.substr(name.find('-') + 1));
    if (number && name == Scoreboard::name_of(*number)) fs::remove_all(entry);
  }
}

void Director::begin() {
  for (std::size_t group = 0; group < groups_.size(); ++group) employ(group);
}

void Director::employ(std::size_t group) {
  if (waiting_.empty() || node_.interrupted() || config_.dry_run) {
    if (++idle_ < groups_.size()) return;
    for (int rank = 0; rank < node_.size(); ++rank) node_.send(rank, wire::EndSweep{});
    return;
  }
  const std::size_t trial = waiting_.front();
  waiting_.pop_front();
  Settings flags = board_.flags_of(trial);
  flags["out"] = config_.out / Scoreboard::name_of(trial);
  flags["resume"] = "true";
  flags.emplace("timeout", fmt::format("{}", config_.timeout));
  const std::string text = pack_settings(flags);
  for (const int rank : groups_[group])
    node_.send(rank, wire::RunTrial{trial}, node_.transport().copy_of(text));
}

void Director::handle(Message message) {
  Standing standing = Standing::from_json(message.payload.text());
  if (message.is<wire::AtRung>()) {
    const auto [trial, rung] = message.as<wire::AtRung>();
    node_.send(message.source, wire::Ruling{board_.review(trial, rung, standing)});
    return save();
  }
  const auto [trial, group, bad_input] = message.as<wire::TrialEnded>();
  // Then it was the trial's own --max-time.
  if (standing.state == State::interrupted && !node_.interrupted()) standing.state = State::stopped;
  refused_ += bad_input ? 1 : 0;
  board_.note(trial, std::move(standing));
  employ(group);
  save();

  const Standing& noted = board_.trials[trial].standing;
  const std::optional<double> score = board_.score(trial);
  std::string line = fmt::format("{} {:<11}", Scoreboard::name_of(trial), noted.state_name());
  if (score) line += fmt::format(" {} {:<8.5g}", board_.metric, *score);
  for (const auto& [name, value] : board_.trials[trial].flags)
    line += fmt::format(" {}={}", name, printable(value));
  console_.say(noted.error.empty() ? line : line + ": " + printable(noted.error));
}

/// On a disk that cannot keep up, the next news is saved instead. A trial whose end was not saved
/// ends again at once, from its own checkpoint.
void Director::save() {
  if (writer_.busy()) return;
  writer_.start([this, board = board_] {
    lease_.value().verify();
    replace_file(Scoreboard::file_in(config_.out), board.json());
  });
}

Director::Ending Director::conclude() {
  const bool unfinished = board_.count(State::interrupted) + board_.count(State::waiting) > 0;
  Ending ending{unfinished      ? Status::interrupted
                : board_.best() ? Status::completed
                                : Status::failed};
  if (ending.status == Status::failed) {
    const Standing& first = board_.trials.front().standing;
    ending.error =
        board_.count(State::failed) < board_.trials.size()
            ? InputError(fmt::format(
                  "no trial has a {}; choose another --metric, or give the trials test data",
                  board_.metric.empty() ? "score" : board_.metric))
            : Error("every trial failed; the first: " + first.error,
                    refused_ == board_.trials.size() ? ErrorKind::bad_input : ErrorKind::failure);
  }
  ending.summary =
      summarise_sweep(board_, ending.status, node_.clock().now() - launched_, config_.out);

  writer_.finish();
  lease_.value().verify();
  replace_file(Scoreboard::file_in(config_.out), board_.json());
  write_sweep_file(board_, config_.out / "sweep.h5");
  replace_file(config_.out / "summary.json", ending.summary + '\n');
  std::string table = describe_sweep(board_, kMostRowsShown);
  table.pop_back();
  console_.say('\n' + table);
  if (unfinished) console_.say("stopped and saved; --resume continues the sweep");
  return ending;
}

}  // namespace drover
