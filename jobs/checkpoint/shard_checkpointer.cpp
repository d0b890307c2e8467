#include "drover/jobs/checkpoint/shard_checkpointer.h"

#include <algorithm>
#include <utility>

#include "drover/core/files.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/table_reader.h"

namespace drover {

ShardCheckpointer::ShardCheckpointer(Node& node, ShardedModel model, int shard, Stores stores)
    : node_(node),
      model_(std::move(model)),
      shard_(shard),
      stores_(std::move(stores)),
      background_(node.clock()),
      hosting_(node, Channel::parts, *this) {}

void ShardCheckpointer::handle(Message message) {
  background_.finish();  // It has answered, or there would be no new order.
  const std::string path = message.payload.text();
  if (message.is<wire::TakeSnapshot>()) {
    Payload copied = take_snapshot(message.as<wire::TakeSnapshot>().only_changes);
    node_.send(kCoordinatorRank, wire::PartDone{shard_, progress_}, std::move(copied));
  } else if (message.is<wire::WriteParts>()) {
    answer_later([this, path] { return write(path); });
  } else if (message.is<wire::ReadParts>()) {
    progress_ = message.as<wire::ReadParts>().progress;
    answer_later([this, path] {
      read(path);
      return Payload();
    });
  } else {
    message.as<wire::FindFolder>();
    answer_later(
        [this, path] { return node_.transport().copy_of(OutFolder(path).holder().value_or("")); });
  }
}

void ShardCheckpointer::answer_later(std::function<Payload()> work) {
  background_.start([this, task = std::move(work)] {
    using Fault = wire::PartDone::Fault;
    const auto report = [&](Fault fault, std::string_view text) {
      node_.send(kCoordinatorRank, wire::PartDone{shard_, progress_, fault},
                 node_.transport().copy_of(text));
    };
    try {
      node_.send(kCoordinatorRank, wire::PartDone{shard_, progress_}, task());
    } catch (const ContentError& error) {
      report(Fault::contents, error.what());
    } catch (...) {
      report(Fault::disk,
             to_error(std::current_exception(), node_.transport().describe(node_.rank())).what());
    }
  });
}

Payload ShardCheckpointer::take_snapshot(bool only_changes) {
  if (!model_.tensors.empty()) image_ = &stores_.dense->take_snapshot();
  progress_ =
      stores_.dense != nullptr ? stores_.dense->progress() : stores_.tables.at(0)->progress();
  snapshots_.clear();
  for (TableStore* table : stores_.tables)
    snapshots_.push_back(
        table->begin_export(only_changes ? RowTable::Snapshot::changes : RowTable::Snapshot::base));
  if (stores_.tables.empty()) return {};

  const TableLayout& layout = model_.tables.front().layout;
  const std::vector<Key> keys = DenseCopy::keys(layout, shard_, model_.sharding.shards());
  const Payload weights = stores_.tables.front()->read(
      {.read = wire::Read::as_is}, node_.transport().copy_of(std::span(keys)), 0);
  Payload copied =
      node_.transport().buffer(KeyedRows::bytes_for(keys.size(), layout.model.width()));
  const KeyedRows rows(copied, layout.model.width());
  std::ranges::copy(keys, rows.keys.begin());
  std::ranges::copy(weights.as<float>(), rows.values.begin());
  return copied;
}

Payload ShardCheckpointer::write(const std::string& stem) {
  if (image_ != nullptr) {
    const std::span<const float> image = image_->finish();
    hdf5::write_file(name_of_part(stem, shard_), [&](const hdf5::Object& part) {
      model_.write_image(part, shard_, image, progress_.steps, node_.stop_token());
    });
  }
  for (std::size_t number = 0; number < snapshots_.size(); ++number) {
    const wire::Exporting& snapshot = snapshots_[number];
    const auto next = [&](std::size_t count, bool candidates) {
      throw_if_stopped(node_.stop_token());
      return stores_.tables[number]->export_rows(count, candidates);
    };
    hdf5::write_file(name_of_part(stem, shard_, number), [&](const hdf5::Object& part) {
      TableWriter(part, model_.tables[number].layout, snapshot.rows, snapshot.clock,
                  snapshot.candidates)
          .append(snapshot, next, progress_.steps);
    });
  }
  return node_.transport().copy_of(std::span(snapshots_));
}

void ShardCheckpointer::read(const std::filesystem::path& checkpoint) {
  // Rank 0 has found all the parts, and thousands of servers must not each look for them too.
  const hdf5::Object file = hdf5::open_file(checkpoint);
  if (file.open("progress").get<std::int64_t>("steps") != progress_.steps)
    throw Error("this host sees another checkpoint there than rank 0 does");
  if (Shard* dense = stores_.dense) {
    model_.read_image(file, shard_, {dense->image().address(), dense->image_size()},
                      node_.stop_token());
    dense->set_progress(progress_);
  }
  for (std::size_t number = 0; number < stores_.tables.size(); ++number) {
    for (const bool candidates : {false, true})
      read_table(file.open(model_.tables[number].group), number, candidates);
  }
}

void ShardCheckpointer::read_table(const hdf5::Object& file, std::size_t number, bool candidates) {
  const std::size_t shards = model_.sharding.shards();
  TableReader reader(model_.tables[number].layout,
                     {candidates, static_cast<std::size_t>(shard_), shards});
  TableChunk chunk;
  do {  // Even an empty table has its progress.
    throw_if_stopped(node_.stop_token());
    chunk = reader.next(file);
    stores_.tables[number]->import_rows(
        {progress_, chunk.clock, chunk.rows_in_all / shards, {.candidates = candidates}},
        chunk.keys, chunk.rows);
  } while (!chunk.keys.empty());
}

}  // namespace drover
