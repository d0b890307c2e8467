#include "drover/jobs/checkpoint/starting_point.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "drover/core/text.h"
#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/jobs/metrics/selection_record.h"

namespace drover {
namespace {

/// A launch's last checkpoint is saved before its last evaluation, so only metrics.h5 has that.
void add_last_evaluation(StoredMetrics& metrics, const RunFolder& folder, std::int64_t step) {
  StoredMetrics later = folder.read_metrics().value_or(StoredMetrics());
  const auto row_in = [&](StoredMetrics& tables) {
    const std::vector<double>& steps = tables["eval"]["step"];
    const auto found = std::ranges::find(steps, static_cast<double>(step));
    return found == steps.end() ? std::nullopt : std::optional(found - steps.begin());
  };
  const auto row = row_in(later);
  if (!row || row_in(metrics)) return;
  for (auto& [name, column] : metrics["eval"]) {
    column.push_back(later["eval"].contains(name) ? later["eval"][name][*row] : std::nan(""));
  }
}

}  // namespace

void StartingPoint::read(const TrainingConfig& config, const Model* model, std::size_t size,
                         const std::function<void(std::span<float>)>& initialise) {
  const bool pretrained = !resumed() && !config.init_from.empty();
  if (pretrained) require_fitting_model(config, manifest);
  if (resumed()) {
    metrics = read_metrics(resumed_from);
    add_last_evaluation(metrics, RunFolder(config.out), manifest.progress.steps);
    selector = take_selector_state(manifest.control);
  }
  if (model == nullptr) return;
  buffers = model->initial_buffers();
  if (resumed()) {
    read_checkpoint(resumed_from, [&](const hdf5::Object& file) {
      read_tensors(file.open("model"), model->buffers(), buffers);
    });
    if (manifest.parts.empty()) read_whole_arrays(resumed_from, *model, size);
    return;
  }
  make_arrays(size);
  initialise(arrays[0]);
  if (pretrained) read_pretrained(config, *model, {arrays[0], buffers});
}

void StartingPoint::make_arrays(std::size_t size) {
  arrays.resize(1 + manifest.state_names.size());
  for (std::vector<float>& array : arrays) array.resize(size);
}

void StartingPoint::read_whole_arrays(const std::filesystem::path& checkpoint, const Model& model,
                                      std::size_t size) {
  make_arrays(size);
  read_checkpoint(checkpoint, [&](const hdf5::Object& file) {
    read_arrays(file, model, manifest.state_names, arrays);
  });
}

}  // namespace drover
