#include "drover/jobs/holding.h"

#include <utility>

#include "drover/workers/data/peers.h"

namespace drover {

Holding load_holding(const Config& config, Share share) {
  Survey survey;
  share.warnings = &survey.warnings;
  Splits data = load_splits(config.data, config.test, share, config.selection.partition);
  if (config.selection.partition.clients > 0) {
    for (const std::uint32_t client : data.train.owners) ++survey.client_rows[client];
  }
  survey.fingerprint = data.train.fingerprint();
  survey.streams = data.train.on_disk();
  const Goal goal = data.schema.empty()          ? config.data.goal
                    : data.schema.numeric_target ? Goal::regression
                                                 : Goal::classification;
  if (share.index == 0) survey.schema = data.schema;
  survey.train = Profile::of(data.train, goal);
  if (data.test) survey.test = Profile::of(*data.test, goal);
  survey.data_memory = data.train.memory() + (data.test ? data.test->memory() : 0);
  return {std::move(data), std::move(survey)};
}

const Holding& HoldingCache::load(const Config& config, const Share& share) {
  Request request{config.data, config.test, config.selection.partition, share.index, share.count};
  if (request.partition.plain()) request.partition.seed = 0;
  // Workers load together, and a failure may have left only some of them with their rows.
  const double held = request == request_ ? 1 : 0;
  if ((share.peers != nullptr ? share.peers->least(held) : held) == 1) return holding_;
  request_.reset();
  holding_ = {};  // To make room.
  holding_ = load_holding(config, share);
  request_ = std::move(request);
  return holding_;
}

}  // namespace drover
