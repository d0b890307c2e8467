#include "drover/jobs/run/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "drover/core/hdf5.h"
#include "drover/core/text.h"

namespace drover {
namespace {

using Integers = std::vector<std::int64_t>;

const Registry<Storage>& storages() {
  static const Registry<Storage> registry(
      "storage",
      {{"bytes", Storage::bytes}, {"floats", Storage::floats}, {"sparse", Storage::sparse}});
  return registry;
}

std::string joined(const std::vector<std::string>& words) {
  return fmt::format("{}", fmt::join(words, ","));
}

bool all_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float x) { return std::isfinite(x); });
}

void write_tensors(const hdf5::Object& group, const Model& model, const std::vector<float>& flat) {
  for (const Parameter& parameter : model.parameters()) {
    group.write<float>(parameter.name, parameter.to_torch(flat), parameter.shape);
  }
}

void read_tensors(const hdf5::Object& group, const Model& model, std::vector<float>& flat) {
  for (const Parameter& parameter : model.parameters()) {
    const hdf5::Object dataset = group.open(parameter.name);
    if (dataset.dimensions() != parameter.shape) {
      throw Error(fmt::format("{} has the wrong shape", parameter.name));
    }
    parameter.from_torch(dataset.read<float>(), flat);
  }
  if (!all_finite(flat)) throw Error("it holds values that are not finite");
}

void write_data(const hdf5::Object& group, const Manifest& manifest) {
  const Problem& problem = manifest.problem;
  const Shape& shape = problem.shape;
  const auto n = [](std::size_t size) { return static_cast<std::int64_t>(size); };
  group.set("storage", storages().name_of(problem.storage));
  group.set("input_scale", problem.storage == Storage::bytes ? 1.0 / 255 : 1.0);
  group.set("train_rows", manifest.rows);
  group.write<std::int64_t>(
      "input_shape", shape.is_image ? Integers{n(shape.channels), n(shape.height), n(shape.width)}
                                    : Integers{n(shape.size())});
  group.write<double>("classes", problem.classes);
}

Problem read_problem(const hdf5::Object& group) {
  const Integers stored = group.open("input_shape").read<std::int64_t>();
  const std::vector<std::size_t> extents(stored.begin(), stored.end());
  const std::string storage = group.get<std::string>("storage");
  if ((extents.size() != 1 && extents.size() != 3) || !storages().contains(storage)) {
    throw Error("its description of the data is malformed");
  }
  return {storages().at(storage),
          extents.size() == 1 ? Shape{extents[0]} : Shape{extents[0], extents[1], extents[2], true},
          group.open("classes").read<double>()};
}

template <class Read>
auto reading(const std::filesystem::path& path, Read read) {
  try {
    const hdf5::Object file = hdf5::open_file(path);
    const auto version = file.get<std::int64_t>("format_version");
    if (version > Manifest::kFormatVersion) {
      throw InputError(
          path.string(),
          fmt::format("its format version is {}, which is newer than this Drover's {}; "
                      "use a newer Drover",
                      version, Manifest::kFormatVersion));
    }
    return read(file);
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw InputError(path.string(),
                     fmt::format("this is not a whole Drover checkpoint ({}); restore "
                                 "it from a copy, or use another --out",
                                 error.what()));
  }
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const Manifest& manifest,
                      const Model& model, const ModelArrays& arrays,
                      const std::vector<Table>& metrics) {
  if (!std::ranges::all_of(arrays, all_finite)) {
    throw Error(fmt::format("the model is not finite at step {}, and was not saved; lower --lr",
                            manifest.progress.steps));
  }
  hdf5::write_file(path, [&](const hdf5::Object& file) {
    file.set("format_version", Manifest::kFormatVersion);
    file.set("drover_version", std::string(DROVER_VERSION));
    file.set("config", settings_to_json(manifest.settings));
    write_data(file.create_group("data"), manifest);

    const hdf5::Object weights = file.create_group("model");
    weights.set("layers", joined(model.architecture().layers));
    weights.set("loss", loss_kinds().name_of(model.architecture().loss));
    weights.set("torch", manifest.torch);
    write_tensors(weights, model, arrays[0]);

    const hdf5::Object optimizer = file.create_group("optimizer");
    optimizer.set("state", joined(manifest.state_names));
    for (std::size_t i = 0; i < manifest.state_names.size(); ++i) {
      write_tensors(optimizer.create_group(manifest.state_names[i]), model, arrays[1 + i]);
    }

    const hdf5::Object progress = file.create_group("progress");
    progress.set("steps", manifest.progress.steps);
    progress.set("samples", manifest.progress.samples);
    progress.set("train_seconds", manifest.train_seconds);
    progress.set("wall_seconds", manifest.wall_seconds);
    progress.write<std::int64_t>("batches", manifest.positions);

    const hdf5::Object tables = file.create_group("metrics");
    for (const Table& table : metrics) table.write(tables);
  });
}

Manifest read_manifest(const std::filesystem::path& path) {
  return reading(path, [](const hdf5::Object& file) {
    const hdf5::Object progress = file.open("progress");
    const auto state = file.open("optimizer").get<std::string>("state");
    Manifest manifest{
        .settings = settings_from_json(file.get<std::string>("config")),
        .problem = read_problem(file.open("data")),
        .rows = file.open("data").get<std::int64_t>("train_rows"),
        .torch = file.open("model").get<std::string>("torch"),
        .state_names = state.empty() ? std::vector<std::string>() : split(state, ','),
        .progress = {progress.get<std::int64_t>("steps"), progress.get<std::int64_t>("samples")},
        .positions = progress.open("batches").read<std::int64_t>(),
        .train_seconds = progress.get<double>("train_seconds"),
        .wall_seconds = progress.get<double>("wall_seconds")};
    if (manifest.positions.empty() || std::min({manifest.progress.steps, manifest.progress.samples,
                                                std::ranges::min(manifest.positions)}) < 0) {
      throw Error("its counts are malformed");
    }
    return manifest;
  });
}

StoredMetrics read_metrics(const std::filesystem::path& path) {
  return reading(path, [](const hdf5::Object& file) {
    const hdf5::Object tables = file.open("metrics");
    StoredMetrics metrics;
    for (const std::string& name : tables.members()) metrics[name] = Table::read(tables.open(name));
    return metrics;
  });
}

void read_arrays(const std::filesystem::path& path, const Model& model,
                 const std::vector<std::string>& state_names, ModelArrays& arrays) {
  reading(path, [&](const hdf5::Object& file) {
    read_tensors(file.open("model"), model, arrays[0]);
    for (std::size_t i = 0; i < state_names.size(); ++i) {
      read_tensors(file.open("optimizer").open(state_names[i]), model, arrays[1 + i]);
    }
  });
}

}  // namespace drover
