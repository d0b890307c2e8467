#include "drover/workers/cluster/cluster_trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/random.h"
#include "drover/ps/server/centre_store.h"
#include "drover/workers/cluster/seeding.h"

namespace drover::kmeans {

ClusterTrainer::ClusterTrainer(Node& node, Device& device, SharedSplits data, Options options,
                               Exchange& exchange)
    : node_(node),
      device_(device),
      options_(std::move(options)),
      exchange_(exchange),
      max_rows_(Assigner::batch_for(device, options_.problem, options_.clusters)),
      train_(device, std::move(data.train), options_.problem, max_rows_),
      assigner_(device, options_.problem, options_.clusters, max_rows_) {
  if (data.test) test_.emplace(device, std::move(data.test), options_.problem, max_rows_);
  if (data.validation)
    validation_.emplace(device, std::move(data.validation), options_.problem, max_rows_);
}

std::vector<float> ClusterTrainer::choose_first_centres(Peers& peers) {
  return seed_centres(
      device_, train_, peers,
      {options_.problem, options_.clusters, max_rows_, options_.seed, node_.stop_token()});
}

void ClusterTrainer::compute(const WorkItem& work_item, const std::function<bool()>& go_on) {
  const BatchSchedule& schedule = options_.batch_schedule;
  std::optional<std::uint64_t> key;
  if (schedule.batch < schedule.rows)
    key = stream_key(options_.seed, Purpose::shuffle, options_.worker,
                     schedule.pass_of(work_item.first));
  const Range positions = schedule.positions_of(work_item.first, work_item);
  samples_ = static_cast<std::int64_t>(positions.size());
  if (samples_ == 0) return;

  assigner_.begin(exchange_.weights());
  for (std::size_t first = positions.begin; first < positions.end; first += max_rows_) {
    throw_if_stopped(node_.stop_token());
    const Batch batch =
        train_.shuffled(key, positions.overlap({first, first + max_rows_}), {0, schedule.rows});
    assigner_.assign(batch);
    assigner_.add(batch);
  }
  assigner_.write_offsets(exchange_.gradient(), 1 / static_cast<double>(samples_));
  exchange_.offer({0, exchange_.gradient().size()});
  go_on();
}

void ClusterTrainer::push(bool more) {
  if (samples_ > 0) {
    std::vector<double> counts = assigner_.counts();
    std::vector<float> earlier(options_.clusters);
    device_.download(options_.counts.of(exchange_.weights()), std::span(earlier));
    counts.insert(counts.end(), earlier.begin(), earlier.end());
    for (const int server : options_.servers)
      node_.send(server, wire::ClusterCounts{options_.worker},
                 node_.transport().copy_of(std::span(counts)));
  }
  exchange_.push(samples_, more);
}

wire::Evaluation ClusterTrainer::evaluate(wire::Evaluate::Rows rows,
                                          std::vector<double>& /*sums*/) {
  using Rows = wire::Evaluate::Rows;
  exchange_.peek();
  assigner_.begin(exchange_.weights());
  wire::Evaluation result{};
  if (rows == Rows::all || rows == Rows::one_batch)
    result.train = score(train_, rows == Rows::one_batch);
  if (!std::isfinite(result.train.loss))
    throw Error(
        "the squared distances are too large for 32-bit floats; scale the data, or add "
        "--standardise yes");
  std::optional<DataLoader>& held_out = rows == Rows::validation ? validation_ : test_;
  if (rows != Rows::one_batch && held_out) result.test = score(*held_out, false);
  return result;
}

Score ClusterTrainer::score(DataLoader& loader, bool one_batch) {
  for (std::size_t first = 0; first < loader.rows(); first += max_rows_) {
    throw_if_stopped(node_.stop_token());
    assigner_.assign(loader.in_order({first, std::min(first + max_rows_, loader.rows())}));
    device_.submit();
    if (one_batch || node_.interrupted()) break;
  }
  return take_score();
}

}  // namespace drover::kmeans
