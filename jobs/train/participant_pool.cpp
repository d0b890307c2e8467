#include "drover/jobs/train/participant_pool.h"

#include <algorithm>
#include <cmath>

#include "drover/workers/select/selectors.h"

namespace drover {

ParticipantPool::ParticipantPool(const Plan& plan, const StartingPoint& start, TrainLogger& logger,
                                 const std::vector<Seconds>& expected)
    : plan_(plan),
      logger_(logger),
      owners_(plan.owners()),
      members_(plan.pool()),
      local_steps_(plan.config.local.count),
      batches_(members_.size()) {
  std::vector<ClientPrior> priors;
  for (ClientId client = 0; client < members_.size(); ++client) {
    const auto rows = static_cast<std::int64_t>(rows_of(client));
    priors.push_back({workload(client).reach(rows), expected[client]});
    free_.push_back(rows > 0 ? 1 : 0);
  }
  selector_ = make_selector(priors, plan.participation.value().selector);
  if (!start.selector.empty()) selector_->restore(start.selector);
}

std::size_t ParticipantPool::reassign(std::vector<BatchSchedule> owners) {
  owners_ = std::move(owners);
  for (ClientId client = 0; client < members_.size(); ++client)
    free_[client] = rows_of(client) > 0 ? 1 : 0;
  return std::ranges::count(free_, 1);
}

std::size_t ParticipantPool::rows_of(ClientId client) const {
  std::size_t rows = 0;
  for (const int member : members_[client]) rows += owners_[member].rows;
  return rows;
}

Workload ParticipantPool::workload(ClientId client) const {
  return {local_steps_, static_cast<std::int64_t>(members_[client].size() * owners_.front().batch)};
}

std::vector<ParticipantPool::Call> ParticipantPool::choose(std::size_t count) {
  std::vector<ClientId> available;
  for (ClientId client = 0; client < members_.size(); ++client) {
    if (free_[client] != 0) available.push_back(client);
  }
  std::vector<Call> calls;
  for (const ClientId client : selector_->select(available, count)) {
    if (calls.size() == count) break;  // The selector `all` names everyone.
    free_[client] = 0;
    Call call{client,
              {batches_[client], local_steps_, 0, client},
              0,
              selector_->round(),
              selector_->pace()};
    for (const int member : members_[client])
      call.samples += owners_[member].samples_of(call.work_item);
    calls.push_back(call);
  }
  return calls;
}

std::int64_t ParticipantPool::usual_samples() const {
  return local_steps_ * static_cast<std::int64_t>(members_[0].size() * owners_.front().batch);
}

double ParticipantPool::utility(const Call& call, const Score& score) const {
  return workload(call.client)
      .utility(static_cast<std::int64_t>(rows_of(call.client)), {score.squared_loss, score.rows});
}

void ParticipantPool::release(const Call& call, double utility, Seconds duration, bool counted) {
  free_[call.client] = 1;
  if (counted) move_on(call);
  // A loss that is not finite ends the run by its gradient, with a better message than this would.
  if (std::isfinite(utility)) selector_->observe({call.client, utility, duration, call.round});
  const int worker =
      plan_.clients.empty() ? members_[call.client].front() : plan_.host_of(call.client);
  logger_.note(Selected{call.round, call.client, worker, utility, duration, counted, call.pace});
}

void ParticipantPool::save(Manifest& manifest) const {
  for (std::size_t owner = 0; owner < owners_.size(); ++owner) {
    manifest.positions[owner] = owners_[owner].start + batches_[members_.group_of(owner)];
  }
  store_selector_state(*selector_, manifest.control);
}

}  // namespace drover
