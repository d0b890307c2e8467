#include <algorithm>
#include <cmath>

#include "drover/jobs/train/dispatcher.h"
#include "drover/jobs/train/step_budget.h"
#include "drover/optim/step_balancer.h"

namespace drover {
namespace {

/// One push to make, and one to go on with while the next grant is on its way.
constexpr std::int64_t kLeastLead = 2;

/// Three reports' worth: enough that a worker never runs dry, and little to wait for at a pause.
std::int64_t lead_for(std::int64_t pushes, Seconds seconds, Seconds report_period) {
  const double lead = 3 * report_period * static_cast<double>(pushes) / std::max(seconds, 1e-6);
  return std::max<std::int64_t>(kLeastLead, std::llround(std::min(lead, 1e4)));
}

class GrantDispatcher final : public Dispatcher {
 public:
  GrantDispatcher(Context context, Progress start)
      : context_(std::move(context)),
        plan_(context_.plan),
        budget_(plan_.config.consistency.sync, plan_.groups, plan_.batch_schedules, start,
                plan_.end,
                [this](int worker, wire::Grant grant) {
                  context_.rpc.node().send(plan_.placement.workers[worker], grant);
                }),
        leads_(plan_.workers(), kLeastLead),
        balancer_(plan_.groups.size(), plan_.config.local.count) {}

  void run_until(Milestone limit) override {
    for (int worker = 0; worker < plan_.workers(); ++worker)
      budget_.grant(worker, leads_[worker], limit);
    bool one_has_stopped = false;
    while (!budget_.settled()) {
      const Message message =
          context_.rpc.receive([&] { return step_from(context_, budget_.laggard()); });
      if (message.is<wire::Lost>()) continue;
      const auto report = message.as<wire::Report>();
      const auto worker = static_cast<int>(report.worker);
      const std::int64_t pushes = report.pushes - budget_.pushes_of(worker);
      const std::int64_t with_rows = budget_.record(worker, report.pushes);
      if (pushes > 0) {
        leads_[worker] =
            lead_for(pushes, report.compute_seconds + report.wait_seconds, plan_.report_period);
      }
      context_.logger.note_local_steps(budget_.local_steps_of(worker));
      const bool balanced = balance(worker, pushes, report.compute_seconds);
      if (!context_.must_pause()) {
        if (balanced) budget_.grant(worker, leads_[worker], limit);
      } else if (!one_has_stopped) {
        context_.still_training();
        one_has_stopped = budget_.idle(worker);
      }
      context_.applied(report, with_rows);
    }
  }

  Progress progress() const override { return budget_.progress(); }
  std::int64_t lose(int worker) override {
    budget_.lose(worker);
    return 0;
  }
  void adopt(const ConsistentCut& cut) override { budget_.adopt(cut.progress, cut.clocks); }
  int reassign(const std::vector<BatchSchedule>& batch_schedules) override {
    budget_.reassign(batch_schedules);
    return 0;
  }

  void set_local_steps(std::int64_t batches) override { budget_.set_local_steps(batches); }
  void save(Manifest& manifest) const override { manifest.positions = budget_.positions(); }

 private:
  /// Returns false while a worker must use up its grant, so that its local steps can change.
  bool balance(int worker, std::int64_t pushes, Seconds seconds) {
    if (!plan_.config.local.balanced || plan_.config.consistency.sync != Sync::async) return true;
    const int group = plan_.groups.group_of(worker);
    const std::int64_t steps = budget_.local_steps_of(worker);
    balancer_.observe(group, pushes * steps, seconds);
    const std::int64_t wanted = balancer_.steps_for(group);
    if (5 * std::abs(wanted - steps) <= steps) return true;  // Not worth a pause.
    if (!budget_.idle(worker)) return false;
    budget_.set_local_steps(worker, wanted);
    return true;
  }

  Context context_;
  const Plan& plan_;
  StepBudget budget_;
  std::vector<std::int64_t> leads_;  // How far ahead each worker is granted, from its speed.
  StepBalancer balancer_;
};

}  // namespace

std::unique_ptr<Dispatcher> make_grant_dispatcher(Dispatcher::Context context,
                                                  const StartingPoint& start) {
  return std::make_unique<GrantDispatcher>(std::move(context), start.manifest.progress);
}

}  // namespace drover
