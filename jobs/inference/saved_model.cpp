#include "drover/jobs/inference/saved_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/text.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/table_reader.h"
#include "drover/jobs/checkpoint/tensors.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/ps/server/row_table.h"
#include "drover/workers/cluster/assigner.h"
#include "drover/workers/cluster/centres.h"
#include "drover/workers/data/data_loader.h"
#include "drover/workers/data/ids.h"
#include "drover/workers/data/tabular/encoding.h"
#include "drover/workers/nn/network.h"
#include "drover/workers/sparse/table_network.h"

namespace drover {
namespace {

constexpr std::size_t kBatch = 256;

/// Calls visit(positions) for each batch.
template <class Each>
void in_batches(std::size_t rows, const std::stop_token& stop, const Each& visit) {
  for (std::size_t first = 0; first < rows; first += kBatch) {
    throw_if_stopped(stop);
    visit(Range{first, std::min(rows, first + kBatch)});
  }
}

/// The first float of a row, before its weights.
constexpr float kNotSaved = 1, kSaved = 2;

/// Sets the weights of those rows that `wanted` has.
void fill_from(const hdf5::Object& file, const TableModel& model, RowTable& wanted) {
  const TableLayout weights_only{.model = model};
  const std::size_t floats = weights_only.row_floats();
  std::vector<float*> rows;
  TableReader reader(weights_only);
  for (TableChunk chunk; !(chunk = reader.next(file)).keys.empty();) {
    rows.resize(chunk.keys.size());
    wanted.find(chunk.keys, rows);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] == nullptr) continue;
      std::copy_n(&chunk.rows[i * floats], floats, rows[i]);
      rows[i][0] = kSaved;
    }
  }
}

void count_unseen(const Schema& schema, const Dataset& data, const Share& share,
                  const std::function<bool(Key)>& is_unseen) {
  if (!schema.keyed) return count_ignored_features(data, share, is_unseen);
  const std::vector<std::size_t> fields = schema.fields();
  std::vector<std::int64_t> counts(schema.columns.size());
  data.for_each_block([&](const Dataset& block) {
    for (std::size_t entry = 0; entry < block.columns.size(); ++entry) {
      const Key key = block.column(entry);
      if (ids::field_of(key) > 0 && is_unseen(key)) ++counts[fields[ids::field_of(key) - 1]];
    }
  });
  warn_of_new_words(schema, counts, share);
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

Source SavedModel::reading(Source source) const {
  const std::string version = setting(manifest_.settings, "reader-version");
  source.table.reader_version = static_cast<int>(parse_integer(version).value_or(1));
  if (setting(manifest_.settings, "bytes") == "numbers")
    source.table.bytes = TableOptions::Bytes::numbers;
  source.image_shape = manifest_.problem.shape;
  if (manifest_.problem.is_clustering()) source.labelled = false;
  if (const std::string size = setting(manifest_.settings, "image-size"); !size.empty())
    source.table.image_size = parse_image_size(Value("image-size", size));
  return source;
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

Score SavedModel::score(Device& device, Dataset data, const Visit& visit,
                        const Share& share) const {
  if (data.rows() == 0) return {};
  if (manifest_.problem.is_clustering())
    return score_clusters(device, std::move(data), visit, share);
  const Score sums = is_table() ? score_table(device, std::move(data), visit, share)
                                : score_dense(device, std::move(data), visit, share);
  return sums.times(manifest_.problem.loss_unit());
}

std::vector<double> SavedModel::interpret(Device& device, ConstFloats outputs,
                                          std::size_t rows) const {
  std::vector<float> raw(outputs.size());
  device.download(outputs, std::span(raw));
  if (!all_finite(raw))
    throw InputError(
        "the model's output for a row is not finite; check that the data is scaled as the training "
        "data was");
  const Problem& problem = manifest_.problem;
  std::vector<double> values;
  for (std::size_t row = 0, width = raw.size() / rows; row < rows; ++row) {
    const std::span<const float> logits = std::span(raw).subspan(row * width, width);
    if (problem.classes.empty()) {
      for (std::size_t i = 0; i < width; ++i)
        values.push_back(problem.is_multilabel()
                             ? 1 / (1 + std::exp(-static_cast<double>(logits[i])))
                             : problem.predicted(i, logits[i]));
      continue;
    }
    if (width == 1) values.push_back(0);  // The one logit is that of the second class.
    values.insert(values.end(), logits.begin(), logits.end());
    const std::span<double> odds = std::span(values).last(problem.classes.size());
    const double most = std::ranges::max(odds);
    double sum = 0;
    for (double& x : odds) sum += x = std::exp(x - most);
    for (double& x : odds) x /= sum;
  }
  return values;
}

Score SavedModel::score_dense(Device& device, Dataset data, const Visit& visit,
                              const Share& share) const {
  Network network(device, design(model_, manifest_.problem, bias_), kBatch);
  std::vector<float> flat(network.model().size());
  std::vector<float> buffers(network.buffers().size());
  read([&](const hdf5::Object& file) {
    read_tensors(file.open("model"), network.model().parameters(), flat);
    read_tensors(file.open("model"), network.model().buffers(), buffers);
  });
  device.upload(buffers, network.buffers());
  const Mirror<float> weights(device, flat);
  count_features_beyond(manifest_.problem.shape.size(), data, share);
  DataLoader loader(device, std::move(data), manifest_.problem, kBatch);
  in_batches(loader.rows(), share.stop, [&](Range rows) {
    network.evaluate(weights.on_device(), loader.in_order(rows));
    visit(network.outputs(), loader.targets_at(rows));
  });
  return network.take_score();
}

/// A row's one output is the number of its cluster.
Score SavedModel::score_clusters(Device& device, Dataset data, const Visit& visit,
                                 const Share& share) const {
  const Model model(design(model_, manifest_.problem, bias_));
  std::vector<float> flat(model.size());
  read([&](const hdf5::Object& file) {
    read_tensors(file.open("model"), model.parameters(), flat);
  });
  const Mirror<float> centres(device, flat);
  count_features_beyond(manifest_.problem.shape.size(), data, share);
  DataLoader loader(device, std::move(data), manifest_.problem, kBatch);
  kmeans::Assigner assigner(device, manifest_.problem, kmeans::clusters_of(model_).value(), kBatch);
  assigner.begin(centres.on_device());
  const DeviceArray<float> outputs(device, kBatch);
  in_batches(loader.rows(), share.stop, [&](Range rows) {
    assigner.assign(loader.in_order(rows));
    const std::vector<std::uint32_t> nearest = assigner.nearest();
    device.upload(std::vector<float>(nearest.begin(), nearest.end()), outputs.span());
    visit(outputs.span().first(rows.size()), loader.targets_at(rows));
  });
  const Score score = assigner.take_score();
  if (!std::isfinite(score.loss))
    throw InputError(
        "a row's squared distance is too large for 32-bit floats; check that the data is scaled as "
        "the training data was");
  return score;
}

Score SavedModel::score_table(Device& device, Dataset data, const Visit& visit,
                              const Share& share) const {
  const TableModel model = TableModel::design(model_, manifest_.problem, bias_);
  const std::size_t width = model.width();

  BatchBounds bounds;
  bounds.include(data, kBatch);
  KeyBatch batch(device, model, bounds, 1);
  Sampler sampler(std::make_shared<Dataset>(std::move(data)), manifest_.problem);

  RowTable table(1 + width);
  std::vector<float*> found(bounds.floats(model) / width);
  const auto look_up = [&](Range rows) {
    batch.assemble(sampler.sample(rows));
    table.find_or_add(batch.keys().keys(), found, [](Key, float* row) { row[0] = kNotSaved; });
    return batch.keys().keys().size();
  };
  in_batches(sampler.rows(), share.stop, look_up);
  read([&](const hdf5::Object& file) { fill_from(file, model, table); });
  count_unseen(manifest_.problem.schema, sampler.data(), share, [&](Key key) {
    table.find({&key, 1}, std::span(found).first(1));
    return found[0][0] == kNotSaved;
  });

  TableNetwork network(device, model, bounds);
  std::vector<float> gathered(bounds.floats(model));
  const Mirror<float> weights(device, gathered);
  in_batches(sampler.rows(), share.stop, [&](Range rows) {
    const std::size_t keys = look_up(rows);
    for (std::size_t i = 0; i < keys; ++i) std::copy_n(found[i] + 1, width, &gathered[i * width]);
    weights.upload(keys * width);
    const ConstFloats outputs =
        network.evaluate(weights.on_device().first(keys * width), batch, rows.size());
    visit(outputs, sampler.sample(rows).own_targets());
  });
  return network.take_score();
}

}  // namespace drover
