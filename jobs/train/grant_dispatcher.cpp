#include <algorithm>
#include <cmath>

#include "drover/jobs/train/dispatcher.h"
#include "drover/jobs/train/step_budget.h"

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
        leads_(plan_.workers(), kLeastLead) {}

  void run_until(Milestone limit) override {
    for (int worker = 0; worker < plan_.workers(); ++worker)
      budget_.grant(worker, leads_[worker], limit);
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
      if (!context_.must_pause()) budget_.grant(worker, leads_[worker], limit);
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
  Context context_;
  const Plan& plan_;
  StepBudget budget_;
  std::vector<std::int64_t> leads_;  // How far ahead each worker is granted, from its speed.
};

}  // namespace

std::unique_ptr<Dispatcher> make_grant_dispatcher(Dispatcher::Context context,
                                                  const StartingPoint& start) {
  return std::make_unique<GrantDispatcher>(std::move(context), start.manifest.progress);
}

}  // namespace drover
