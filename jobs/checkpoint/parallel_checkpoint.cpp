#include "drover/jobs/checkpoint/parallel_checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "drover/core/files.h"
#include "drover/core/parts.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/part_protocol.h"
#include "drover/jobs/checkpoint/run_folder.h"

namespace drover {

void require_progress(std::int64_t shard, Progress found, Progress made) {
  if (found == made) return;
  throw Error(fmt::format("server {} has applied {} updates where {} were made", shard, found.steps,
                          made.steps));
}

ParallelCheckpoint::ParallelCheckpoint(ControlRpc& rpc, ShardedModel model,
                                       const TrainingConfig& config, Console& console)
    : rpc_(rpc),
      model_(std::move(model)),
      out_(absolute(config.out)),
      console_(console),
      tables_(model_.tables.size(), std::vector<TableParts>(model_.sharding.shards())) {}

bool ParallelCheckpoint::wanted(const TrainingConfig& config, double bytes) {
  constexpr double kLeastBytes = 1 << 28;
  return config.checkpoint_parts.value_or(bytes >= kLeastBytes);
}

/// It waits for every answer before it throws, so that none is left for a later question.
template <class Order>
void ParallelCheckpoint::ask_all(const Order& order, const std::filesystem::path& path,
                                 std::string_view what, const Take& take) {
  using Fault = wire::PartDone::Fault;
  Node& node = rpc_.node();
  const std::vector<int>& ranks = model_.sharding.ranks();
  for (const int rank : ranks) node.send(rank, order, node.transport().copy_of(path.string()));
  std::optional<std::pair<wire::PartDone, std::string>> failure;
  rpc_.collect(ranks, &wire::PartDone::shard, what,
               [&](const wire::PartDone& done, const Payload& payload) {
                 if (done.fault == Fault::none)
                   return take(static_cast<int>(done.shard), done.progress, payload);
                 if (!failure) failure.emplace(done, payload.text());
               });
  if (!failure) return;
  if (failure->first.fault == Fault::contents) throw ContentError(failure->second);
  throw Error(fmt::format("{}: {}", node.transport().describe(ranks[failure->first.shard]),
                          failure->second));
}

bool ParallelCheckpoint::possible() {
  if (possible_) return *possible_;
  const std::optional<std::string> job = OutFolder(out_).holder();
  std::optional<int> blind;
  ask_all(wire::FindFolder{}, out_, "a server to look at --out",
          [&](int shard, Progress, const Payload& holder) {
            if (holder.text() != job) blind = shard;
          });
  if (!job) return false;  // The folder was removed, and the next checkpoint makes it again.
  if (blind) {
    console_.warn(
        fmt::format("{} does not see {}, so checkpoints pass through rank 0, which is slow for a "
                    "large model; choose an --out that all hosts share",
                    rpc_.node().transport().describe(model_.sharding.rank_of(*blind)),
                    printable(out_.string())));
  }
  return possible_.emplace(!blind);
}

bool ParallelCheckpoint::has_bases() const {
  return std::ranges::all_of(tables_, [&](const std::vector<TableParts>& shards) {
    return std::ranges::all_of(shards, [&](const TableParts& shard) {
      return !shard.base.empty() && is_there(out_ / shard.base);
    });
  });
}

ModelWriter ParallelCheckpoint::take(Progress progress, bool only_changes) {
  const auto copy =
      model_.tables.empty() ? nullptr : std::make_shared<DenseCopy>(model_.tables.front().layout);
  ask_all(wire::TakeSnapshot{only_changes && has_bases()}, {}, "a snapshot",
          [&](int shard, Progress found, const Payload& payload) {
            require_progress(shard, found, progress);
            if (!copy) return;
            const KeyedRows rows(payload, model_.tables.front().layout.model.width());
            copy->add(rows.keys, rows.values);
          });
  return [this, copy, progress](const hdf5::Object& file) {
    write(file, progress.steps);
    if (copy) copy->write(file.open(model_.tables.front().group).open("model"));
  };
}

void ParallelCheckpoint::write(const hdf5::Object& file, std::int64_t step) {
  const std::string stem = History(out_).begin_parts(step);
  ask_all(wire::WriteParts{}, out_ / stem, "a part of the checkpoint to be written",
          [&](int shard, Progress, const Payload& payload) {
            const std::span<const wire::Exporting> snapshots =
                payload.as<wire::Exporting>(tables_.size());
            for (std::size_t table = 0; table < tables_.size(); ++table) {
              TableParts& parts = tables_[table][shard];
              parts.latest = name_of_part(stem, shard, table);
              parts.snapshot = snapshots[table];
              if (!parts.snapshot.only_changes)
                parts.base = parts.latest, parts.base_rows = parts.snapshot.rows;
            }
          });

  std::vector<std::string> names;
  if (!model_.tensors.empty()) {
    for (int shard = 0; shard < model_.sharding.shards(); ++shard)
      names.push_back(name_of_part(stem, shard));
    model_.link_tensors(file, names);
  }
  for (std::size_t table = 0; table < tables_.size(); ++table) {
    link_table(file.open(model_.tables[table].group), model_.tables[table].layout, tables_[table],
               step);
    for (const TableParts& parts : tables_[table]) {
      names.push_back(parts.base);
      if (parts.latest != parts.base) names.push_back(parts.latest);
    }
  }
  if (!names.empty()) list_parts(file, names);
}

void ParallelCheckpoint::load(Progress progress) {
  const std::filesystem::path checkpoint = checkpoint_at(out_);
  try {
    ask_all(wire::ReadParts{progress}, checkpoint, "a part of the checkpoint to be read",
            [](int, Progress, const Payload&) {});
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read {}: {}", printable(checkpoint.string()), error.what()),
                error.kind());
  }
}

}  // namespace drover
