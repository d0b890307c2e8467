#include "drover/jobs/run/script_dispatcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/text.h"

namespace drover {
namespace {

using Verb = wire::Request::Verb;
using wire::Read;

// In Manifest::control.
constexpr const char* kPendingBatches = "pending_batches";
constexpr const char* kBatchesPerEpoch = "batches_per_epoch";
constexpr const char* kScheduleSteps = "schedule_steps";

std::vector<double> stored_values(const Manifest& manifest, const char* name) {
  return manifest.control.contains(name) ? manifest.control.at(name) : std::vector<double>();
}

double stored_value(const Manifest& manifest, const char* name) {
  const std::vector<double> values = stored_values(manifest, name);
  return values.empty() ? 0 : values.front();
}

BatchQueue::Position stored_position(const Manifest& manifest) {
  const std::vector<double> pending = stored_values(manifest, kPendingBatches);
  return {manifest.positions.front(), {pending.begin(), pending.end()}};
}

/// Oort's, from the losses of whole batches.
double utility_of(const Score& score) {
  const auto rows = static_cast<double>(score.rows);
  return std::isfinite(score.squared_loss) ? std::sqrt(rows * score.squared_loss) : rows;
}

}  // namespace

ScriptDispatcher::ScriptDispatcher(Node& node, const RunPlan& plan, const StartingPoint& start,
                                   RunLogger& logger)
    : node_(node),
      plan_(plan),
      logger_(logger),
      groups_(plan.groups.size()),
      batches_(plan.groups.size(), stored_position(start.manifest)),
      buffers_(plan.module),
      slots_(plan.at_once(), plan.config.consistency),
      balancer_(plan.groups.size(), plan.config.local.count),
      progress_(start.manifest.progress),
      schedule_steps_(stored_value(start.manifest, kScheduleSteps)) {
  if (const double batches = stored_value(start.manifest, kBatchesPerEpoch); batches > 0)
    loaders_[0] = {.batches_per_epoch = std::llround(batches), .rows = start.manifest.rows};
  if (plan.participation)
    pool_.emplace(std::vector<ClientPrior>(groups_.size(), {1}), plan.participation->selector,
                  start.selector, logger);
  for (int group = 0; group < plan.groups.size(); ++group) {
    if (pool_) pool_->set_free(group, false);
    if (plan.in_rounds() && !pool_) computing_.insert(group);  // So that the first round is whole.
  }
}

void ScriptDispatcher::take(const wire::Loader& loader) {
  groups_.at(loader.group).loader = loader;
  if (loader.end == loader.first) return;
  wire::Loader& known = loaders_.try_emplace(loader.first, loader).first->second;
  if (known.rows != loader.rows || known.batches_per_epoch != loader.batches_per_epoch) {
    throw Error(fmt::format(
        "worker {} has {} in {} an epoch, where the run has had {} in {}; give `batches` the same "
        "dataset and batch size on every worker and in every launch, and evaluate with a plain "
        "DataLoader",
        plan_.groups[loader.group].front(), counted(loader.rows, "row"),
        format_count(loader.batches_per_epoch) + " batches", format_count(known.rows),
        format_count(known.batches_per_epoch)));
  }
  known = loader;
}

void ScriptDispatcher::take(const wire::Request& request, Payload buffer_changes) {
  const int number = request.group;
  Group& group = groups_.at(number);
  group.request = request;
  group.buffer_changes = std::move(buffer_changes);
  group.asking = request.verb != Verb::reset;
  switch (request.verb) {
    case Verb::join:
      left_.erase(number);
      answer(number, {.read = Read::to_train});
      break;
    case Verb::begin:
      begin(number);
      break;
    case Verb::claim:
      answer(number, {});
      break;
    case Verb::step:
      if (request.score.rows > 0)
        balancer_.observe(number, request.local_steps, request.compute_seconds);
      if (computing_.erase(number) > 0 || !plan_.in_rounds()) {
        ready_.push_back(number);
      } else {
        discard(number);  // Its round has gone on without it.
      }
      break;
    case Verb::rest:
      group.rejoins = computing_.contains(number) && !pool_;
      group.rested_at = std::max(group.rested_at, group.loader.end);
      step_out(number);
      resting_.insert(number);
      break;
    case Verb::leave:
      step_out(number);
      left_.insert(number);
      if (finished_) answer(number, {.read = Read::as_is});
      break;
    case Verb::reset:
      step_out(number);
  }
  advance();
}

void ScriptDispatcher::begin(int group) {
  const wire::Loader& loader = groups_[group].loader;
  // What every script has broken out of is not to be trained on after a resume either.
  groups_[group].begun_at = std::max(groups_[group].begun_at, loader.first);
  batches_.drop_before(least(&Group::begun_at));
  // A script that was started again passes through the loaders that are done, holding nobody up.
  if (computing_.contains(group) || batches_.free_in(loader.first, loader.end) == 0) {
    answer(group, {.read = Read::to_train});
  } else {
    waiting_.push_back(group);
  }
}

void ScriptDispatcher::step_out(int number) {
  Group& group = groups_[number];
  batches_.finish(number, std::exchange(group.request.used, 0));
  batches_.give_back_all(number);
  group.request.wanted = 0;
  group.selected.reset();
  group.absent = true;
  group.clock = kEndless;
  computing_.erase(number);
  end_turn(number, false);
}

void ScriptDispatcher::retire(int group) {
  left_.insert(group);
  advance();
}

void ScriptDispatcher::take(const wire::Report& report) {
  const int number = plan_.groups.group_of(report.worker);
  const wire::Request& request = groups_[number].request;
  --in_flight_;
  logger_.note_local_steps(request.local_steps);
  logger_.note_push(report, request.lr, progress_);
  if (!turns_follow_at_once()) {
    if (groups_[number].clock != kEndless) ++groups_[number].clock;
    end_turn(number, true);
    waiting_.push_back(number);
  }
  advance();
}

void ScriptDispatcher::set_paused(bool paused) {
  paused_ = paused;
  advance();
}

void ScriptDispatcher::finish() {
  finished_ = true;
  for (const int group : left_) {
    if (groups_[group].asking) answer(group, {.read = Read::as_is});
  }
}

void ScriptDispatcher::advance() {
  if (plan_.in_rounds()) {
    if (!settled()) return;  // Reads must not fall within a round, nor two rounds mix.
    wake_resting();
    give_turns();
    close_round();
    return;
  }
  while (!paused_ && !ready_.empty()) {
    const int group = ready_.front();
    ready_.pop_front();
    admit({group});
  }
  wake_resting();
  give_turns();
}

/// Among the groups that have not left.
std::int64_t ScriptDispatcher::least(std::int64_t Group::*field) const {
  std::int64_t value = kEndless;
  for (int group = 0; group < plan_.groups.size(); ++group) {
    if (!left_.contains(group)) value = std::min(value, groups_[group].*field);
  }
  return value;
}

/// Under bsp they wait for one another, and so all evaluate the same weights.
void ScriptDispatcher::wake_resting() {
  if (resting_.empty()) return;
  const std::int64_t reached = plan_.in_rounds() ? least(&Group::rested_at) : kEndless;
  std::erase_if(resting_, [&](int number) {
    Group& group = groups_[number];
    if (group.loader.end > reached) return false;
    if (plan_.in_rounds() && group.rejoins) {
      computing_.insert(number);
      group.absent = false;
    }
    answer(number, {.read = Read::as_is});
    return true;
  });
}

void ScriptDispatcher::give_turns() {
  if (!pool_ || stopping()) {
    give_turns_to_all();
    return;
  }
  if (plan_.in_rounds() && !(computing_.empty() && ready_.empty())) return;
  for (const int group : waiting_) pool_->set_free(group, true);
  while (!waiting_.empty()) {
    const std::optional<std::size_t> slot = plan_.in_rounds() ? std::nullopt : slots_.take();
    if (!plan_.in_rounds() && !slot) return;
    for (const int group : pool_->choose(slot ? 1 : plan_.participation.value().invited)) {
      std::erase(waiting_, group);
      groups_[group].slot = slot;
      groups_[group].selected = {.round = pool_->round(),
                                 .client = group,
                                 .worker = plan_.groups[group].front(),
                                 .pace = pool_->pace()};
      give_turn(group, {.read = Read::to_train});
    }
    if (plan_.in_rounds()) return;
  }
}

/// But for those that ssp holds back. An absent group holds nobody back, and returns level with the
/// slowest.
void ScriptDispatcher::give_turns_to_all() {
  const bool is_bounded = !turns_follow_at_once() && !stopping();
  const std::int64_t slowest = is_bounded ? least(&Group::clock) : 0;
  std::erase_if(waiting_, [&](int group) {
    std::int64_t& clock = groups_[group].clock;
    if (clock == kEndless) clock = slowest == kEndless ? 0 : slowest;
    if (is_bounded && !plan_.config.consistency.may_read(clock, std::min(slowest, clock)))
      return false;
    give_turn(group, {.read = Read::to_train});
    return true;
  });
}

void ScriptDispatcher::give_turn(int group, wire::Order order) {
  computing_.insert(group);
  groups_[group].absent = false;
  answer(group, order);
}

/// The late are judged by their speed alone.
void ScriptDispatcher::end_turn(int number, bool counted) {
  Group& group = groups_[number];
  if (const auto slot = std::exchange(group.slot, std::nullopt)) slots_.release(*slot);
  std::optional<Selected> turn = std::exchange(group.selected, std::nullopt);
  if (!turn) return;
  turn->utility = counted ? utility_of(group.request.score) : round_utility_;
  turn->duration = group.request.compute_seconds;
  turn->counted = counted;
  pool_.value().release(*turn);
}

void ScriptDispatcher::close_round() {
  const auto places = static_cast<std::size_t>(plan_.at_once());
  if (paused_ || ready_.empty() || (!computing_.empty() && ready_.size() < places)) return;
  computing_.clear();
  for (; ready_.size() > places; ready_.pop_back()) discard(ready_.back());
  std::vector<int> round(ready_.begin(), ready_.end());
  ready_.clear();
  std::ranges::sort(round);  // So that the bits repeat.
  admit(std::move(round));
  if (settled()) give_turns();  // None had anything to push.
}

/// Has these groups push, as one update of the model.
void ScriptDispatcher::admit(std::vector<int> groups) {
  std::erase_if(groups, [&](int group) {
    const bool pushes = !stopping() && groups_[group].request.score.rows > 0;
    if (!stopping()) batches_.finish(group, std::exchange(groups_[group].request.used, 0));
    if (!pushes) discard(group);
    return !pushes;
  });
  if (groups.empty()) return;

  std::int64_t samples = 0;
  std::int64_t local_steps = 0;
  round_utility_ = 0;
  for (const int group : groups) {
    const wire::Request& request = groups_[group].request;
    samples += request.score.rows;
    local_steps = std::max(local_steps, request.local_steps);
    round_utility_ += utility_of(request.score) / static_cast<double>(groups.size());
  }
  // Without rounds, a push from each of those who train at once is worth one round.
  const double rounds = plan_.in_rounds() ? 1 : 1.0 / plan_.at_once();
  std::vector<BufferSet::Contribution> contributions;
  contributions.reserve(groups.size());
  for (const int group : groups) {
    const double share =
        static_cast<double>(groups_[group].request.score.rows) / static_cast<double>(samples);
    contributions.push_back({groups_[group].buffer_changes.bytes(), rounds * share});
  }
  buffers_.merge(contributions);
  progress_ = {progress_.steps + 1, progress_.samples + samples};
  schedule_steps_ += plan_.config.steps_locally() ? rounds * static_cast<double>(local_steps) : 1;
  const double epochs = loaders_.contains(0)
                            ? static_cast<double>(batches_.finished()) /
                                  static_cast<double>(loaders_.at(0).batches_per_epoch)
                            : 0;
  logger_.note_position(epochs, fraction_done());

  const auto round_size = static_cast<int>(groups.size());
  in_flight_ += round_size;
  for (const int group : groups) {
    if (turns_follow_at_once()) {
      give_turn(group, {.round_size = round_size, .read = Read::to_train});
    } else {
      node_.send(plan_.leader_rank(group), wire::Order{.round_size = round_size});
    }
  }
}

/// Its step comes to nothing, and any batches that it still counts as used are to be done again.
void ScriptDispatcher::discard(int group) {
  const wire::Request& request = groups_[group].request;
  logger_.note_local_steps(request.local_steps);
  logger_.note_cancelled(
      {.worker = plan_.groups[group].front(), .compute_seconds = request.compute_seconds});
  batches_.give_back(group, request.used);
  end_turn(group, false);
  waiting_.push_back(group);
}

std::vector<std::int64_t> ScriptDispatcher::claim(int number) {
  const Group& group = groups_[number];
  const wire::Loader& loader = group.loader;
  if (stopping() || group.request.wanted == 0) return {};
  if (plan_.in_rounds() && !pool_) {
    // Batches go round the workers, so that a round is consecutive ones and a run can be repeated.
    return batches_.claim(
        number, loader.first, loader.end, group.request.wanted, [&](std::int64_t batch) {
          const int owner = plan_.groups.group_of((batch - loader.first) % plan_.workers());
          return owner == number || groups_[owner].absent;
        });
  }
  // Claims shrink towards the end, so that the groups reach it together.
  const std::int64_t fair = batches_.free_in(loader.first, loader.end) / (2 * std::ssize(groups_));
  return batches_.claim(number, loader.first, loader.end,
                        std::min(group.request.wanted,
                                 std::max<std::int64_t>(fair, std::ssize(plan_.groups[number]))),
                        [](std::int64_t) { return true; });
}

void ScriptDispatcher::answer(int group, wire::Order order) {
  const std::vector<std::int64_t> claimed = claim(group);
  const std::span<const std::byte> numbers = std::as_bytes(std::span(claimed));
  const BufferSet::Bytes changes =
      order.read == Read::nothing ? BufferSet::Bytes() : buffers_.changes();
  Payload payload = node_.transport().buffer(numbers.size() + changes.size());
  std::ranges::copy(changes, std::ranges::copy(numbers, payload.bytes().begin()).out);

  const LocalSteps& local = plan_.config.local;
  order.last = true;
  order.stop = stopping();
  order.batches = claimed.size();
  order.local_steps =
      local.balanced && !plan_.in_rounds() ? balancer_.steps_for(group) : local.count;
  order.steps = progress_.steps;
  order.schedule_steps = schedule_steps_;
  groups_[group].asking = false;
  node_.send(plan_.leader_rank(group), order, std::move(payload));
}

std::optional<double> ScriptDispatcher::fraction_done() const {
  const auto share = [](std::int64_t part, std::int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  std::optional<double> done;
  if (plan_.config.steps) done = share(progress_.steps, *plan_.config.steps);
  if (loaders_.contains(0) && loaders_.at(0).whole_run)
    done = std::max(done.value_or(0), share(batches_.finished(), loaders_.at(0).end));
  return done;
}

void ScriptDispatcher::save(Manifest& manifest) const {
  const auto [next, earlier] = batches_.position();
  manifest.progress = progress_;
  manifest.positions = {next};
  manifest.control[kPendingBatches] = {earlier.begin(), earlier.end()};
  manifest.control[kScheduleSteps] = {schedule_steps_};
  if (pool_) pool_->save(manifest);
  if (!loaders_.contains(0)) return;
  manifest.rows = loaders_.at(0).rows;
  manifest.control[kBatchesPerEpoch] = {static_cast<double>(loaders_.at(0).batches_per_epoch)};
}

}  // namespace drover
