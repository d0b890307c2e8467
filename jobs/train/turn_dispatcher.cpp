#include <algorithm>
#include <map>
#include <utility>

#include "drover/jobs/lifecycle/slots.h"
#include "drover/jobs/train/dispatcher.h"
#include "drover/jobs/train/work_assigner.h"

namespace drover {
namespace {

/// A chosen group computes, says that it has finished, and then either delivers its push or
/// discards it. So the servers see only pushes that count.
class TurnDispatcher final : public Dispatcher {
 public:
  TurnDispatcher(Context context, const StartingPoint& start)
      : context_(std::move(context)),
        plan_(context_.plan),
        participation_(plan_.participation.value()),
        assigner_(plan_, start, context_.logger, std::vector<Seconds>(plan_.groups.size())),
        slots_(participation_.participants, plan_.config.consistency),
        progress_(start.manifest.progress),
        promised_(progress_),
        finished_(plan_.workers()),
        deliveries_(plan_.groups.size()) {}

  void run_until(Milestone limit) override {
    while (true) {
      const auto may_start = [&] { return !limit.reached_by(promised_) && !context_.must_pause(); };
      if (!in_rounds()) {
        while (may_start() && fill_slots(limit)) {
        }
      } else if (round_.deliveries_due == 0 && may_start()) {
        begin_round();
      }
      if (turns_.empty()) return;
      const Message message = context_.rpc.receive([&] { return step_from(context_, laggard()); });
      if (message.is<wire::Finished>()) {
        take(message.as<wire::Finished>());
      } else if (!message.is<wire::Lost>()) {
        take(message.as<wire::Report>());
      }
    }
  }

  Progress progress() const override { return progress_; }
  std::int64_t lose(int worker) override {
    const auto found = turns_.find(plan_.groups.group_of(worker));
    if (found == turns_.end()) return 0;
    Turn& turn = found->second;
    const auto racing =
        std::ranges::count(turns_, Fate::open, [](const auto& entry) { return entry.second.fate; });
    // A round must fill its places, be it with a push that is empty.
    if (turn.fate == Fate::open && std::cmp_less_equal(racing, round_.places)) admit(turn);
    const bool owes = turn.fate == Fate::admitted && in_rounds();
    const bool takes_place = owes && turn.finished == 0;
    const std::int64_t clock = deliveries_[found->first];
    if (!in_rounds()) slots_.release(turn.slot);
    turns_.erase(found);
    if (owes) --round_.deliveries_due;
    if (takes_place && --round_.places == 0) cancel_the_late();
    return owes ? clock : 0;
  }

  void adopt(const ConsistentCut& cut) override {
    progress_ = promised_ = cut.progress;
    for (const auto& [group, turn] : turns_) {
      const bool applied = cut.clocks.at(plan_.groups[group].front()) >= deliveries_[group];
      if (turn.fate == Fate::admitted && applied) assigner_.move_on(turn.call);
    }
  }

  int reassign(const std::vector<BatchSchedule>& batch_schedules) override {
    const std::size_t eligible = assigner_.reassign(batch_schedules);
    participation_.participants = std::min(participation_.participants, eligible);
    participation_.invited = std::min(participation_.invited, eligible);
    slots_ = {participation_.participants, plan_.config.consistency};
    return static_cast<int>(participation_.participants);
  }

  void set_local_steps(std::int64_t batches) override { assigner_.set_local_steps(batches); }
  void save(Manifest& manifest) const override { assigner_.save(manifest); }

 private:
  enum class Fate : std::uint8_t { open, admitted, cancelled };

  struct Turn {
    WorkAssigner::Call call;
    std::size_t slot = 0;
    Fate fate = Fate::open;
    std::size_t finished = 0;  // These two count members.
    std::size_t delivered = 0;
    Score score;
    Seconds duration = 0;
    double utility = 0;
  };

  struct Round {
    std::size_t places = 0;
    std::size_t deliveries_due = 0;
    double mean_utility = 0;
  };

  bool in_rounds() const { return plan_.config.consistency.sync == Sync::bsp; }

  template <class Order>
  void order(const Turn& turn, const Order& body) {
    for (const int worker : plan_.groups[turn.call.client]) {
      context_.rpc.node().send(plan_.placement.workers[worker], body);
    }
  }

  Turn& start(const WorkAssigner::Call& call) {
    Turn& turn = turns_[call.client] = {call};
    order(turn, wire::Turn{call.work_item});
    return turn;
  }

  void admit(Turn& turn) {
    turn.fate = Fate::admitted;
    promised_.samples += turn.call.samples;
    ++deliveries_[turn.call.client];
    order(turn, wire::Deliver{});
  }

  bool fill_slots(Milestone limit) {
    const auto full_push = assigner_.usual_samples();
    const std::int64_t left =
        std::min(limit.steps - promised_.steps, (limit.samples - promised_.samples) / full_push);
    const std::size_t wanted =
        std::min({participation_.at_once, participation_.participants,
                  static_cast<std::size_t>(std::max<std::int64_t>(left, 1))});
    if (slots_.free() < wanted) return false;
    std::vector<std::size_t> slots;
    while (slots.size() < wanted) {
      const std::optional<std::size_t> slot = slots_.take();
      if (!slot) break;
      slots.push_back(*slot);
    }
    if (slots.empty()) return false;

    const std::vector<WorkAssigner::Call> calls = assigner_.choose(slots.size());
    for (std::size_t i = 0; i < slots.size(); ++i) {
      Turn& turn = start(calls.at(i));
      turn.slot = slots[i];
      admit(turn);
      ++promised_.steps;
    }
    return true;
  }

  /// Those who counted in the last round are free again, so there are always enough.
  void begin_round() {
    round_ = {participation_.participants, participation_.participants};
    ++promised_.steps;
    const std::vector<WorkAssigner::Call> calls = assigner_.choose(participation_.invited);
    for (const WorkAssigner::Call& call : calls) {
      Turn& turn = start(call);
      if (calls.size() == participation_.participants)
        admit(turn);  // There is no race to wait for.
    }
  }

  void take(const wire::Finished& finished) {
    const int group = plan_.groups.group_of(finished.worker);
    Turn& turn = turns_.at(group);
    finished_[finished.worker] = finished;
    turn.score += finished.score;
    turn.duration = std::max(turn.duration, finished.duration());
    if (++turn.finished < plan_.groups[group].size()) return;

    if (turn.fate == Fate::cancelled) {
      for (const int worker : plan_.groups[group])
        context_.logger.note_cancelled(finished_[worker]);
      return end(turn);
    }
    turn.utility = assigner_.utility(turn.call, turn.score);
    if (!in_rounds()) return;
    if (turn.fate == Fate::open) admit(turn);
    round_.mean_utility += turn.utility / static_cast<double>(participation_.participants);
    if (--round_.places == 0) cancel_the_late();
  }

  /// They are judged by their speed alone, once they say how far they had come.
  void cancel_the_late() {
    for (auto& [group, turn] : turns_) {
      if (turn.fate != Fate::open) continue;
      turn.fate = Fate::cancelled;
      turn.utility = round_.mean_utility;
      order(turn, wire::Discard{});
    }
  }

  void take(wire::Report report) {
    const int group = plan_.groups.group_of(report.worker);
    Turn& turn = turns_.at(group);
    if (++turn.delivered == plan_.groups[group].size()) {
      progress_.samples += turn.call.samples;
      if (!in_rounds()) slots_.release(turn.slot);
      if (!in_rounds() || --round_.deliveries_due == 0) ++progress_.steps;
      end(turn);
    }
    report.add(finished_[report.worker]);
    context_.applied(report, report.score.rows > 0 ? 1 : 0);
  }

  void end(const Turn& turn) {
    const ClientId group = turn.call.client;
    assigner_.release(turn.call, turn.utility, turn.duration, turn.fate == Fate::admitted);
    turns_.erase(group);
  }

  /// One that has yet to finish, if there is any.
  int laggard() const {
    const auto waiting = std::ranges::min_element(turns_, {}, [&](const auto& entry) {
      return std::pair(entry.second.finished == plan_.groups[entry.first].size(),
                       entry.second.call.round);
    });
    return plan_.groups[waiting->first].front();
  }

  Context context_;
  const Plan& plan_;
  Participation participation_;
  WorkAssigner assigner_;
  Slots slots_;
  Progress progress_;
  Progress promised_;  // When all that is admitted has been applied.
  std::map<ClientId, Turn> turns_;
  std::vector<wire::Finished> finished_;  // Each worker's latest.
  std::vector<std::int64_t> deliveries_;  // Ordered so far, by group.
  Round round_;
};

}  // namespace

std::unique_ptr<Dispatcher> make_turn_dispatcher(Dispatcher::Context context,
                                                 const StartingPoint& start) {
  return std::make_unique<TurnDispatcher>(std::move(context), start);
}

}  // namespace drover
