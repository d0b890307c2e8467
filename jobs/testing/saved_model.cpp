#include "drover/jobs/testing/saved_model.h"

#include <algorithm>
#include <numeric>

#include "drover/jobs/cli/flags.h"
#include "drover/jobs/run/run_folder.h"
#include "drover/jobs/run/table_file.h"
#include "drover/jobs/run/tensors.h"
#include "drover/ps/table/row_table.h"
#include "drover/workers/feeder.h"
#include "drover/workers/nn/network.h"
#include "drover/workers/table/table_network.h"

namespace drover {
namespace {

constexpr std::size_t kBatch = 256;

/// Calls visit(positions) for each batch.
template <class Visit>
void in_batches(std::size_t rows, const std::stop_token& stop, const Visit& visit) {
  for (std::size_t first = 0; first < rows; first += kBatch) {
    throw_if_stopped(stop);
    visit(Range{first, std::min(rows, first + kBatch)});
  }
}

/// Sets the weights of those rows that `wanted` has.
void fill_from(const hdf5::Object& file, const TableModel& model, RowTable& wanted) {
  const TableLayout weights_only{.model = model};
  const std::size_t floats = weights_only.row_floats();
  std::vector<float*> rows;
  for (std::size_t done = 0;; done += rows.size()) {
    const TableChunk chunk =
        read_table(file, weights_only, done, ceil_div(std::size_t{1} << 18U, floats));
    if (chunk.keys.empty()) return;
    rows.resize(chunk.keys.size());
    wanted.find(chunk.keys, rows);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] != nullptr) std::copy_n(&chunk.rows[i * floats], floats, rows[i]);
    }
  }
}

}  // namespace

SavedModel::SavedModel(const std::filesystem::path& path)
    : path_(checkpoint_at(path)),
      manifest_(read_manifest(path_)),
      model_(setting(manifest_.settings, "model")),
      bias_(!Value("no-bias", setting(manifest_.settings, "no-bias")).boolean()) {}

void SavedModel::read(const std::function<void(const hdf5::Object&)>& visit) const {
  read_checkpoint(path_, [&](const hdf5::Object& file) {
    if (file.open("progress").get<std::int64_t>("steps") != manifest_.progress.steps) {
      throw InputError(path_.string(), "its run replaced it while it was read; evaluate a copy");
    }
    visit(file);
  });
}

double SavedModel::bytes() const {
  std::size_t floats = 0;
  if (is_table()) {
    read([&](const hdf5::Object& file) {
      const hdf5::Dimensions extents = file.open("table/weights").dimensions();
      floats = extents.at(0) * extents.at(1);
    });
  } else {
    floats = Model(design(model_, manifest_.problem, bias_)).parameter_count();
  }
  return static_cast<double>(floats * sizeof(float));
}

Score SavedModel::score(Device& device, Dataset data, Ranking& ranking,
                        const std::stop_token& stop) const {
  if (data.rows() == 0) return {};
  Ranking* ranked = manifest_.problem.classes.size() == 2 ? &ranking : nullptr;
  return is_table() ? score_table(device, data, ranked, stop)
                    : score_dense(device, std::move(data), ranked, stop);
}

Score SavedModel::score_dense(Device& device, Dataset data, Ranking* ranking,
                              const std::stop_token& stop) const {
  Network network(device, design(model_, manifest_.problem, bias_), kBatch);
  std::vector<float> flat(network.model().size());
  read([&](const hdf5::Object& file) { read_tensors(file.open("model"), network.model(), flat); });
  const Mirror<float> weights(device, flat);
  Feeder feeder(device, std::move(data), manifest_.problem, kBatch);
  in_batches(feeder.rows(), stop, [&](Range rows) {
    network.evaluate(weights.on_device(), feeder.in_order(rows));
    if (ranking != nullptr) ranking->add(device, network.outputs(), rows.of(feeder.targets()));
  });
  return network.take_score();
}

Score SavedModel::score_table(Device& device, const Dataset& data, Ranking* ranking,
                              const std::stop_token& stop) const {
  const TableModel model = TableModel::design(model_, manifest_.problem, bias_);
  const std::size_t width = model.width();
  const std::vector<float> targets = manifest_.problem.targets(data.labels);
  BatchBounds bounds;
  bounds.include(data, kBatch);
  KeyBatch batch(device, model, bounds, 1);
  const Shuffle in_order(data.rows());

  RowTable table(1 + width);
  std::vector<float*> found(bounds.entries);
  const auto look_up = [&](Range rows) {
    batch.assemble(data, targets, rows.of(in_order.order()));
    table.find_or_add(batch.keys().keys(), found, [](Key, float* row) { row[0] = 1; });
    return batch.keys().keys().size();
  };
  in_batches(data.rows(), stop, look_up);
  read([&](const hdf5::Object& file) { fill_from(file, model, table); });

  TableNetwork network(device, model, bounds);
  std::vector<float> gathered(bounds.entries * width);
  const Mirror<float> weights(device, gathered);
  in_batches(data.rows(), stop, [&](Range rows) {
    const std::size_t keys = look_up(rows);
    for (std::size_t i = 0; i < keys; ++i) std::copy_n(found[i] + 1, width, &gathered[i * width]);
    weights.upload(keys * width);
    const ConstFloats outputs =
        network.evaluate(weights.on_device().first(keys * width), batch, rows.size());
    if (ranking != nullptr) ranking->add(device, outputs, rows.of(std::span(targets)));
  });
  return network.take_score();
}

}  // namespace drover
