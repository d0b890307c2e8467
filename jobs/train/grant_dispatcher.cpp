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
  GrantDispatcher(Desk desk, Progress start)
      : desk_(std::move(desk)),
        plan_(desk_.plan),
        ledger_(plan_.config.consistency.sync, plan_.groups, plan_.itineraries, start, plan_.end,
                [this](int worker, wire::Grant grant) {
                  desk_.switchboard.node().send(plan_.placement.workers[worker], grant);
                }),
        leads_(plan_.workers(), kLeastLead) {}

  void run_until(Milestone limit) override {
    for (int worker = 0; worker < plan_.workers(); ++worker)
      ledger_.grant(worker, leads_[worker], limit);
    while (!ledger_.settled()) {
      const Message message =
          desk_.switchboard.receive([&] { return step_from(desk_, ledger_.laggard()); });
      if (message.is<wire::Lost>()) continue;
      const auto report = message.as<wire::Report>();
      const auto worker = static_cast<int>(report.worker);
      const std::int64_t pushes = report.pushes - ledger_.pushes_of(worker);
      const std::int64_t with_rows = ledger_.record(worker, report.pushes);
      if (pushes > 0) {
        leads_[worker] =
            lead_for(pushes, report.compute_seconds + report.wait_seconds, plan_.report_period);
      }
      if (!desk_.must_pause()) ledger_.grant(worker, leads_[worker], limit);
      desk_.applied(report, with_rows);
    }
  }

  Progress progress() const override { return ledger_.progress(); }
  std::int64_t lose(int worker) override {
    ledger_.lose(worker);
    return 0;
  }
  void adopt(const Cut& cut) override { ledger_.adopt(cut.progress, cut.clocks); }
  int reassign(const std::vector<Itinerary>& itineraries) override {
    ledger_.reassign(itineraries);
    return 0;
  }

  void set_local_steps(std::int64_t batches) override { ledger_.set_local_steps(batches); }
  void save(Manifest& manifest) const override { manifest.positions = ledger_.positions(); }

 private:
  Desk desk_;
  const Plan& plan_;
  Ledger ledger_;
  std::vector<std::int64_t> leads_;  // How far ahead each worker is granted, from its speed.
};

}  // namespace

std::unique_ptr<Dispatcher> make_grant_dispatcher(Dispatcher::Desk desk,
                                                  const StartingPoint& start) {
  return std::make_unique<GrantDispatcher>(std::move(desk), start.manifest.progress);
}

}  // namespace drover
