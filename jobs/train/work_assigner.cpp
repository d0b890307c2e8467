#include "drover/jobs/train/work_assigner.h"

#include <algorithm>
#include <cmath>

#include "drover/workers/select/selectors.h"

namespace drover {

WorkAssigner::WorkAssigner(const Plan& plan, const StartingPoint& start, TrainLogger& logger,
                           const std::vector<Seconds>& expected)
    : plan_(plan),

      owners_(plan.owners()),
      members_(plan.pool()),
      local_steps_(plan.config.local.count),
      batches_(members_.size()),
      pool_(priors(expected), plan.participation.value().selector, start.selector, logger) {
  mark_free();
}

std::vector<ClientPrior> WorkAssigner::priors(const std::vector<Seconds>& expected) const {
  std::vector<ClientPrior> all;
  all.reserve(members_.size());
  for (ClientId client = 0; client < members_.size(); ++client)
    all.push_back(
        {workload(client).reach(static_cast<std::int64_t>(rows_of(client))), expected[client]});
  return all;
}

/// Those who have rows. Returns their count.
std::size_t WorkAssigner::mark_free() {
  std::size_t count = 0;
  for (ClientId client = 0; client < members_.size(); ++client) {
    pool_.set_free(client, rows_of(client) > 0);
    count += rows_of(client) > 0 ? 1 : 0;
  }
  return count;
}

std::size_t WorkAssigner::reassign(std::vector<BatchSchedule> owners) {
  owners_ = std::move(owners);
  return mark_free();
}

std::size_t WorkAssigner::rows_of(ClientId client) const {
  std::size_t rows = 0;
  for (const int member : members_[client]) rows += owners_[member].rows;
  return rows;
}

Workload WorkAssigner::workload(ClientId client) const {
  return {local_steps_, static_cast<std::int64_t>(members_[client].size() * owners_.front().batch)};
}

std::vector<WorkAssigner::Call> WorkAssigner::choose(std::size_t count) {
  std::vector<Call> calls;
  for (const ClientId client : pool_.choose(count)) {
    Call call{client, {batches_[client], local_steps_, 0, client}, 0, pool_.round(), pool_.pace()};
    for (const int member : members_[client])
      call.samples += owners_[member].samples_of(call.work_item);
    calls.push_back(call);
  }
  return calls;
}

std::int64_t WorkAssigner::usual_samples() const {
  return local_steps_ * static_cast<std::int64_t>(members_[0].size() * owners_.front().batch);
}

double WorkAssigner::utility(const Call& call, const Score& score) const {
  return workload(call.client)
      .utility(static_cast<std::int64_t>(rows_of(call.client)), {score.squared_loss, score.rows});
}

void WorkAssigner::release(const Call& call, double utility, Seconds duration, bool counted) {
  if (counted) move_on(call);
  const int worker =
      plan_.clients.empty() ? members_[call.client].front() : plan_.host_of(call.client);
  pool_.release({call.round, call.client, worker, utility, duration, counted, call.pace});
}

void WorkAssigner::save(Manifest& manifest) const {
  for (std::size_t owner = 0; owner < owners_.size(); ++owner) {
    manifest.positions[owner] = owners_[owner].start + batches_[members_.group_of(owner)];
  }
  pool_.save(manifest);
}

}  // namespace drover
