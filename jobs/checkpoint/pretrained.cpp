#include "drover/jobs/checkpoint/pretrained.h"

#include <fmt/format.h>

#include <algorithm>

#include "drover/core/text.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/checkpoint/state_dict.h"
#include "drover/optim/row_optimizer.h"

namespace drover {
namespace {

[[noreturn]] void refuse(const TrainingConfig& config, std::string_view reason) {
  throw InputError(
      fmt::format("cannot start from {}: {}", printable(config.init_from.string()), reason));
}

struct TorchModule {
  std::size_t place;
  std::string source;
};

/// The arguments of "nn.Sequential(...)", without those that act only in training.
std::vector<TorchModule> modules_of(std::string_view sequential) {
  std::vector<TorchModule> modules;
  int depth = 0;
  for (const char c : sequential) {
    depth -= c == ')' ? 1 : 0;
    if (depth == 0 ? c == '(' : depth == 1 && c == ',') {
      modules.push_back({modules.size()});
    } else if (depth > 0 && (c != ' ' || !modules.back().source.empty())) {
      modules.back().source += c;
    }
    depth += c == '(' ? 1 : 0;
  }
  std::erase_if(modules, [](const TorchModule& m) { return m.source.starts_with("nn.Dropout("); });
  return modules;
}

void require_same_layers(const TrainingConfig& config, const ModelLabel& source,
                         const ModelLabel& wanted) {
  const std::vector<TorchModule> had = modules_of(source.torch);
  const std::vector<TorchModule> has = modules_of(wanted.torch);
  const auto [theirs, ours] =
      std::ranges::mismatch(had, has, {}, &TorchModule::source, &TorchModule::source);
  const auto left = std::max(had.end() - theirs, has.end() - ours);
  if (left == 0 || (config.new_head && left == 1 && had.size() == has.size())) return;
  const auto name = [](auto module, auto end) {
    return module == end ? std::string("no more") : printable(module->source);
  };
  refuse(config,
         fmt::format("its model is different at layer {}, where it has {} and this run has {}; "
                     "leave --model out, to take the checkpoint's",
                     theirs == had.end() ? had.size() : theirs->place, name(theirs, had.end()),
                     name(ours, has.end())));
}

}  // namespace

std::optional<Manifest> pretrained_manifest(const std::filesystem::path& path,
                                            Manifest (*read)(const std::filesystem::path&)) {
  const std::filesystem::path file = checkpoint_at(path);
  if (is_weights_file(file)) return std::nullopt;
  Manifest manifest = read(file);
  require_built_in_model(file, manifest.settings);
  return manifest;
}

void require_fitting_model(const TrainingConfig& config, const Manifest& wanted) {
  if (derives_weights(setting(wanted.settings, "optimizer"))) {
    throw InputError(
        "ftrl derives every weight from its own state, so it cannot start from --init-from; use "
        "--optimizer adagrad");
  }
  const bool table = setting(wanted.settings, "weights") == "table";
  if (table && config.new_head)
    refuse(config, "a table is all output layer, so --new-head would keep nothing of it");
  const std::optional<Manifest> source = pretrained_manifest(config.init_from, read_manifest);
  if (!source) {
    if (table)
      refuse(config, "a file of weights can start only a dense model, and this is a table");
  } else if (!table && !source->model.torch.empty()) {
    require_same_layers(config, source->model, wanted.model);
  } else if (source->model.layers != wanted.model.layers) {
    refuse(config, fmt::format("its model is {}, but this run has {}; use the same",
                               printable(source->model.layers), printable(wanted.model.layers)));
  }
}

void read_pretrained(const TrainingConfig& config, const Model& model, ModelState state) {
  const std::filesystem::path file = checkpoint_at(config.init_from);
  if (!is_weights_file(file)) {
    return read_checkpoint(file, [&](const hdf5::Object& checkpoint) {
      load_state_dict(tensors_in(checkpoint.open("model")), model, config.new_head, state);
    });
  }
  try {
    load_state_dict(open_weights_file(file), model, config.new_head, state);
  } catch (const Error& error) {
    refuse(config, error.what());
  }
}

}  // namespace drover
