#include "drover/jobs/lifecycle/fine_tuning.h"

#include <fmt/format.h>

#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/jobs/runtime/policy_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/workers/nn/architecture.h"

namespace drover {

Settings inherit_model(const Flags& flags, Settings& given) {
  const TrainingConfig launch = training_flags().pick(given);
  const auto offer = [&](const char* flag, const std::string& value) {
    if (!value.empty() && flags.find(flag) != nullptr && !chosen(given, flag)) given[flag] = value;
  };
  const std::optional<Manifest> source =
      pretrained_manifest(launch.init_from, glance_at_checkpoint);
  if (!source || source->settings.contains("env") != (flags.find("env") != nullptr)) {
    offer("standardise", "no");  // The weights were trained on the data as the user has it.
    offer("weights", "dense");
    return {};
  }

  Settings stored = complete_policy_settings(source->settings);
  require_same_scaling(given, stored);
  const std::string model = setting(stored, "model");
  offer("model", launch.new_head ? with_any_outputs(model) : model);
  for (const char* flag : {"no-bias", "standardise", "bytes", "image-size", "policy-version",
                           "normalise", "value-network", "action-masks"})
    offer(flag, setting(stored, flag));
  offer("reader-version", chosen(stored, "reader-version") ? stored.at("reader-version") : "1");
  return stored;
}

void require_same_scaling(const Settings& given, const Settings& stored) {
  const auto standardises = [](const Settings& settings) {
    return !chosen(settings, "standardise") ||
           Value("standardise", settings.at("standardise")).boolean();
  };
  if (!chosen(given, "standardise") || !stored.contains("standardise") ||
      standardises(given) == standardises(stored))
    return;
  throw InputError(
      fmt::format("the checkpoint's weights need the data scaled as it was, with --standardise {}; "
                  "leave that flag out",
                  standardises(stored) ? "yes" : "no"));
}

}  // namespace drover
