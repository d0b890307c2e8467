#include <algorithm>
#include <map>
#include <utility>

#include "drover/jobs/lifecycle/slots.h"
#include "drover/jobs/train/dispatcher.h"
#include "drover/jobs/train/work_assigner.h"

namespace drover {
namespace {

constexpr const char* kVirtualSeconds = "virtual_seconds";

/// Down and up.
double bytes_of_turn(const Plan& plan) {
  return 2.0 * sizeof(float) * static_cast<double>(plan.model.value().parameter_count());
}

std::vector<Seconds> expected_durations(const Plan& plan, const std::vector<ClientSpeed>& speeds) {
  std::vector<Seconds> durations;
  for (std::size_t client = 0; client < speeds.size(); ++client) {
    const std::int64_t samples = plan.clients[client].samples_of({0, plan.config.local.count});
    durations.push_back(speeds[client].time_for(static_cast<double>(samples), bytes_of_turn(plan)));
  }
  return durations;
}

/// The arithmetic is real, but the time is not: a client's duration follows from its supposed
/// speed. So it is known beforehand who will be late, and their work is never done.
class ClientDispatcher final : public Dispatcher {
 public:
  ClientDispatcher(Context context, const StartingPoint& start)
      : context_(std::move(context)),
        plan_(context_.plan),
        participation_(plan_.participation.value()),
        speeds_(start.speeds),
        assigner_(plan_, start, context_.logger, expected_durations(plan_, speeds_)),
        slots_(participation_.participants, plan_.config.consistency),
        progress_(start.manifest.progress),
        promised_(progress_),
        answers_due_(plan_.workers()) {
    const auto stored = start.manifest.control.find(kVirtualSeconds);
    set_clock(stored == start.manifest.control.end() || stored->second.empty() ? 0
                                                                               : stored->second[0]);
  }

  void run_until(Milestone limit) override {
    const auto may_start = [&] { return !limit.reached_by(promised_) && !context_.must_pause(); };
    if (plan_.config.consistency.sync == Sync::bsp) {
      while (may_start()) play_round();
      return;
    }
    while (true) {
      while (may_start() && fill_slot()) {
      }
      if (arrivals_.empty()) return;
      deliver_next();
      context_.still_training();  // Pushes arrive one by one, whether or not a pause is due.
    }
  }

  Progress progress() const override { return progress_; }
  void adopt(const ConsistentCut& cut) override { progress_ = promised_ = cut.progress; }
  void set_local_steps(std::int64_t batches) override { assigner_.set_local_steps(batches); }
  void save(Manifest& manifest) const override {
    assigner_.save(manifest);
    manifest.control[kVirtualSeconds] = {now_};
  }

 private:
  struct Flight {
    WorkAssigner::Call call;
    std::size_t slot;
    std::int64_t version;
  };

  int host_of(const WorkAssigner::Call& call) const { return plan_.host_of(call.client); }

  Seconds duration_of(const WorkAssigner::Call& call) const {
    return speeds_[call.client].time_for(static_cast<double>(call.samples), bytes_of_turn(plan_));
  }

  void set_clock(Seconds now) { context_.logger.note_virtual_seconds(now_ = now); }

  template <class Order>
  void order(int worker, const Order& body) {
    ++answers_due_[worker];
    ++all_due_;
    context_.rpc.node().send(plan_.placement.workers[worker], body);
  }

  /// Waits for an answer to every order. Returns the reports, and keeps the rest by client.
  std::map<std::int64_t, wire::Report> settle() {
    std::map<std::int64_t, wire::Report> reports;
    for (; all_due_ > 0; --all_due_) {
      const Message message = context_.rpc.receive([&] {
        return step_from(context_, static_cast<int>(std::ranges::max_element(answers_due_) -
                                                    answers_due_.begin()));
      });
      if (message.is<wire::Finished>()) {
        const auto finished = message.as<wire::Finished>();
        finished_[finished.client] = finished;
        --answers_due_.at(finished.worker);
      } else {
        const auto report = message.as<wire::Report>();
        reports[report.worker] = report;
        --answers_due_.at(report.worker);
      }
    }
    return reports;
  }

  /// Returns the client's utility.
  double credit(const WorkAssigner::Call& call, wire::Report& report) {
    const wire::Finished finished = finished_.extract(call.client).mapped();
    report.add(finished);
    progress_.samples += call.samples;
    const double utility = assigner_.utility(call, finished.score);
    assigner_.release(call, utility, duration_of(call), true);
    return utility;
  }

  /// Each worker pushes the mean of its clients' results, weighted by their rows.
  void play_round() {
    std::vector<WorkAssigner::Call> calls = assigner_.choose(participation_.invited);
    std::ranges::stable_sort(calls, {},
                             [&](const WorkAssigner::Call& call) { return duration_of(call); });
    const std::span<const WorkAssigner::Call> counted =
        std::span(calls).first(participation_.participants);

    std::vector<std::int64_t> samples(plan_.workers());
    for (const WorkAssigner::Call& call : counted) samples[host_of(call)] += call.samples;
    for (const WorkAssigner::Call& call : counted) {
      const double share =
          static_cast<double>(call.samples) / static_cast<double>(samples[host_of(call)]);
      order(host_of(call), wire::Turn{call.work_item, 0, share});
    }
    for (int worker = 0; worker < plan_.workers(); ++worker) {
      order(worker, wire::Deliver{0, samples[worker], progress_.steps});
    }
    std::map<std::int64_t, wire::Report> reports = settle();

    ++progress_.steps;
    set_clock(now_ + duration_of(counted.back()));
    double mean = 0;
    for (const WorkAssigner::Call& call : counted) {
      mean += credit(call, reports[host_of(call)]) / static_cast<double>(counted.size());
    }
    for (const WorkAssigner::Call& late : std::span(calls).subspan(counted.size())) {
      assigner_.release(late, mean, duration_of(late), false);
    }
    for (const auto& [worker, report] : reports)
      context_.applied(report, report.score.rows > 0 ? 1 : 0);
    promised_ = progress_;
  }

  bool fill_slot() {
    const std::optional<std::size_t> slot = slots_.take();
    if (!slot) return false;
    const WorkAssigner::Call call = assigner_.choose(1).at(0);
    order(host_of(call), wire::Turn{call.work_item, static_cast<std::int64_t>(*slot)});
    arrivals_.emplace(now_ + duration_of(call), Flight{call, *slot, progress_.steps});
    promised_ = {promised_.steps + 1, promised_.samples + call.samples};
    return true;
  }

  void deliver_next() {
    settle();  // Those who started before this push must read the weights without it.
    const auto arrival = arrivals_.extract(arrivals_.begin());
    const Flight& flight = arrival.mapped();
    order(host_of(flight.call), wire::Deliver{static_cast<std::int64_t>(flight.slot),
                                              flight.call.samples, flight.version});
    wire::Report report = settle().begin()->second;

    ++progress_.steps;
    set_clock(arrival.key());
    slots_.release(flight.slot);
    credit(flight.call, report);
    context_.applied(report, 1);
  }

  Context context_;
  const Plan& plan_;
  const Participation& participation_;
  const std::vector<ClientSpeed>& speeds_;
  WorkAssigner assigner_;
  Slots slots_;
  Progress progress_;
  Progress promised_;
  Seconds now_ = 0;
  std::multimap<Seconds, Flight> arrivals_;
  std::map<std::int64_t, wire::Finished> finished_;  // By client.
  std::vector<int> answers_due_;                     // By worker.
  int all_due_ = 0;
};

}  // namespace

std::unique_ptr<Dispatcher> make_client_dispatcher(Dispatcher::Context context,
                                                   const StartingPoint& start) {
  return std::make_unique<ClientDispatcher>(std::move(context), start);
}

}  // namespace drover
