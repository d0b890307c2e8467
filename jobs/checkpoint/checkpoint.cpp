#include "drover/jobs/checkpoint/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "drover/core/arithmetic.h"
#include "drover/core/files.h"
#include "drover/core/hdf5.h"
#include "drover/core/parts.h"
#include "drover/core/text.h"
#include "drover/workers/nn/loss.h"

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

void write_scalings(const hdf5::Object& group, const std::string& name,
                    const std::vector<Scaling>& scalings, const hdf5::Dimensions& extents) {
  if (scalings.empty()) return;
  std::vector<double> means;
  std::vector<double> scales;
  for (const Scaling& each : scalings) {
    means.push_back(each.mean);
    scales.push_back(each.scale);
  }
  group.write<double>(name + "_mean", means, extents);
  group.write<double>(name + "_scale", scales, extents);
}

std::vector<Scaling> read_scalings(const hdf5::Object& group, const std::string& name,
                                   std::size_t count) {
  if (!group.has(name + "_mean")) return {};
  const std::vector<double> means = group.open(name + "_mean").read<double>();
  const std::vector<double> scales = group.open(name + "_scale").read<double>();
  if (means.size() != count || scales.size() != count)
    throw Error("its scaling does not fit its data");
  std::vector<Scaling> scalings(count);
  for (std::size_t i = 0; i < count; ++i) scalings[i] = {means[i], scales[i]};
  return scalings;
}

void write_data(const hdf5::Object& group, const Manifest& manifest) {
  const Problem& problem = manifest.problem;
  const Shape& shape = problem.shape;
  const auto n = [](std::size_t size) { return static_cast<std::int64_t>(size); };
  group.set("storage", storages().name_of(problem.storage));
  group.set("input_scale", problem.storage == Storage::bytes ? 1.0 / 255 : 1.0);
  group.set("train_rows", manifest.rows);
  if (!problem.schema.empty()) group.set("schema", problem.schema.json());
  if (manifest.fingerprint) group.set("fingerprint", *manifest.fingerprint);
  if (!manifest.split.empty()) group.set("split", manifest.split);
  if (!manifest.spaces.empty()) group.set("spaces", manifest.spaces);
  group.write<std::int64_t>(
      "input_shape", shape.is_image ? Integers{n(shape.channels), n(shape.height), n(shape.width)}
                                    : Integers{n(shape.size())});
  group.write<double>("classes", problem.classes);
  const std::vector<std::size_t>& labels = problem.label_shape.extents;
  if (!labels.empty()) {
    group.write<std::int64_t>("label_shape", Integers(labels.begin(), labels.end()));
    write_scalings(group, "target", problem.target_scalings, labels);
  } else if (problem.classes.empty() && manifest.spaces.empty() && !problem.is_clustering()) {
    group.set("target_mean", problem.target_scaling().mean);
    group.set("target_scale", problem.target_scaling().scale);
  }
  write_scalings(group, "channel", problem.channels, {});
}

MetricsTable::Contents read_control(const hdf5::Object& file) {
  MetricsTable::Contents control;
  if (!file.has("control")) return control;
  const hdf5::Object group = file.open("control");
  for (const std::string& name : group.members()) control[name] = group.open(name).read<double>();
  return control;
}

std::vector<LostRank> read_lost(const hdf5::Object& progress) {
  if (!progress.has_attribute("lost")) return {};
  return parse_lost_ranks(progress.get<std::string>("lost"));
}

void read_scaling(const hdf5::Object& group, Problem& problem) {
  if (problem.label_shape.several()) {
    problem.target_scalings = read_scalings(group, "target", problem.label_shape.size());
  } else if (problem.classes.empty() && !problem.is_clustering()) {
    problem.target_scalings = {
        group.has_attribute("target_mean")
            ? Scaling{group.get<double>("target_mean"), group.get<double>("target_scale")}
            : problem.schema.label().scaling()};
  }
  problem.channels = read_scalings(group, "channel", problem.shape.channels);
  if (!problem.channels.empty() && problem.storage == Storage::bytes)
    throw Error("its scaling does not fit its data");
  const auto sound = [](Scaling s) { return std::isfinite(s.mean + s.scale) && s.scale > 0; };
  if (!std::ranges::all_of(problem.target_scalings, sound) ||
      !std::ranges::all_of(problem.channels, sound))
    throw Error("its scaling is malformed");
}

Problem read_problem(const hdf5::Object& group, const std::string& loss) {
  const Integers stored = group.open("input_shape").read<std::int64_t>();
  const std::vector<std::size_t> extents(stored.begin(), stored.end());
  const auto storage = group.get<std::string>("storage");
  if ((extents.size() != 1 && extents.size() != 3) || !storages().contains(storage)) {
    throw Error("its description of the data is malformed");
  }
  Problem problem{
      storages().at(storage),
      extents.size() == 1 ? Shape{extents[0]} : Shape{extents[0], extents[1], extents[2], true},
      group.open("classes").read<double>()};
  if (group.has_attribute("schema"))
    problem.schema = Schema::from_json(group.get<std::string>("schema"));
  if (group.has("label_shape")) {
    const Integers labels = group.open("label_shape").read<std::int64_t>();
    if (labels.empty() || std::ranges::min(labels) < 1)
      throw Error("its description of the labels is malformed");
    problem.label_shape.extents.assign(labels.begin(), labels.end());
  }
  if (problem.classes.empty() && loss_kinds().contains(loss)) problem.loss = loss_kinds().at(loss);
  read_scaling(group, problem);
  return problem;
}

}  // namespace

void read_checkpoint(const std::filesystem::path& path,
                     const std::function<void(const hdf5::Object&)>& read) {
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
    for (const std::filesystem::path& part : parts_of(file, path)) require_part(part);
    read(file);
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw DamageError(path, error.what());
  }
}

DamageError::DamageError(const std::filesystem::path& path, std::string_view cause)
    : InputError(
          path.string(),
          fmt::format("this is not a whole Drover checkpoint ({}); restore it from a copy", cause)),
      cause_(cause) {}

Manifest glance_at_checkpoint(const std::filesystem::path& path) {
  constexpr std::uintmax_t kMostBytes = 1 << 28;
  std::error_code failure;
  return file_size(path, failure) > kMostBytes && !failure ? read_manifest(path)
                                                           : verify_own_file(path);
}

Manifest verify_checkpoint(const std::filesystem::path& path) {
  Manifest manifest = verify_own_file(path);
  for (const std::filesystem::path& part : manifest.parts) verify_part_of(path, part);
  return manifest;
}

void verify_part_of(const std::filesystem::path& path, const std::filesystem::path& part) {
  try {
    verify_part(part);
  } catch (const Error& error) {
    throw DamageError(path, error.what());
  }
}

Manifest verify_own_file(const std::filesystem::path& path) {
  try {
    hdf5::verify_file(path);  // First, for HDF5 trusts what it parses.
  } catch (const Error& error) {
    throw DamageError(path, error.what());
  }
  return read_manifest(path);
}

void require_finite(std::span<const float> values, std::int64_t step) {
  if (all_finite(values)) return;
  throw ContentError(
      fmt::format("the model is not finite at step {}, and was not saved; lower --lr", step));
}

void write_checkpoint(const std::filesystem::path& path, const Manifest& manifest,
                      const ModelWriter& model, const std::vector<MetricsTable>& metrics) {
  hdf5::write_file(path, [&](const hdf5::Object& file) {
    file.set("format_version", Manifest::kFormatVersion);
    file.set("drover_version", std::string(DROVER_VERSION));
    file.set("config", settings_to_json(manifest.settings));
    write_data(file.create_group("data"), manifest);

    const hdf5::Object weights = file.create_group("model");
    weights.set("layers", manifest.model.layers);
    weights.set("loss", manifest.model.loss);
    weights.set("torch", manifest.model.torch);
    file.create_group("optimizer").set("state", joined(manifest.state_names));
    model(file);

    const hdf5::Object progress = file.create_group("progress");
    progress.set("steps", manifest.progress.steps);
    progress.set("samples", manifest.progress.samples);
    progress.set("train_seconds", manifest.train_seconds);
    progress.set("wall_seconds", manifest.wall_seconds);
    progress.set("lost", describe(manifest.lost));
    progress.write<std::int64_t>("batches", manifest.positions);
    const hdf5::Object control = file.create_group("control");
    for (const auto& [name, values] : manifest.control) control.write<double>(name, values);

    const hdf5::Object tables = file.create_group("metrics");
    for (const MetricsTable& table : metrics) table.write(tables);
  });
}

Manifest read_manifest(const std::filesystem::path& path) {
  Manifest manifest;
  read_checkpoint(path, [&](const hdf5::Object& file) {
    const hdf5::Object model = file.open("model");
    const hdf5::Object progress = file.open("progress");
    const hdf5::Object data = file.open("data");
    const auto state = file.open("optimizer").get<std::string>("state");
    manifest = {
        .settings = settings_from_json(file.get<std::string>("config")),
        .problem = read_problem(data, model.get<std::string>("loss")),
        .rows = data.get<std::int64_t>("train_rows"),
        .fingerprint = data.has_attribute("fingerprint")
                           ? std::optional(data.get<std::int64_t>("fingerprint"))
                           : std::nullopt,
        .split = data.has_attribute("split") ? data.get<std::string>("split") : "",
        .spaces = data.has_attribute("spaces") ? data.get<std::string>("spaces") : "",
        .model = {model.get<std::string>("torch"), model.get<std::string>("layers"),
                  model.get<std::string>("loss")},
        .state_names = state.empty() ? std::vector<std::string>() : split(state, ','),
        .progress = {progress.get<std::int64_t>("steps"), progress.get<std::int64_t>("samples")},
        .positions = progress.open("batches").read<std::int64_t>(),
        .control = read_control(file),
        .lost = read_lost(progress),
        .train_seconds = progress.get<double>("train_seconds"),
        .wall_seconds = progress.get<double>("wall_seconds"),
        .parts = parts_of(file, path)};
    if (file.get<std::int64_t>("format_version") == 1 &&
        parse_real(setting(manifest.settings, "validation-split")) > 0)
      manifest.split = "contents";
    if (manifest.positions.empty() || std::min({manifest.progress.steps, manifest.progress.samples,
                                                std::ranges::min(manifest.positions)}) < 0) {
      throw Error("its counts are malformed");
    }
  });
  return manifest;
}

void require_built_in_model(const std::filesystem::path& path, const Settings& stored) {
  if (job_of(stored) != "run") return;
  throw InputError(path.string(),
                   "it holds the model of a script, which only PyTorch can run; load it there with "
                   "drover.torch.load");
}

StoredMetrics read_metrics(const std::filesystem::path& path) {
  StoredMetrics metrics;
  read_checkpoint(path,
                  [&](const hdf5::Object& file) { metrics = read_tables(file.open("metrics")); });
  return metrics;
}

}  // namespace drover
