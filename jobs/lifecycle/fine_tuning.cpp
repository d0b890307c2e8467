#include "drover/jobs/lifecycle/fine_tuning.h"

#include <fmt/format.h>

#include "drover/jobs/checkpoint/pretrained.h"
#include "drover/jobs/train/weights_form.h"
#include "drover/workers/nn/architecture.h"

namespace drover {

void inherit_model(const Flags& flags, Settings& given) {
  const Config launch = flags.configure(given);
  const auto offer = [&](const char* flag, const std::string& value) {
    if (!value.empty() && flags.find(flag) != nullptr && !chosen(given, flag)) given[flag] = value;
  };
  const std::optional<Manifest> source =
      pretrained_manifest(launch.init_from, glance_at_checkpoint);
  if (!source || source->settings.contains("env") != (flags.find("env") != nullptr)) {
    offer("standardise", "no");  // The weights were trained on the data as the user has it.
    return offer("weights", "dense");
  }

  const Settings& stored = source->settings;
  require_same_scaling(given, stored);
  const std::string model = setting(stored, "model");
  offer("model", launch.new_head ? with_any_outputs(model) : model);
  for (const char* flag : {"no-bias", "standardise", "bytes"}) offer(flag, setting(stored, flag));
  offer("reader-version", chosen(stored, "reader-version") ? stored.at("reader-version") : "1");
  // A run that cannot have a table starts from the table's dense copy.
  if (setting(stored, "weights") != "table" || table_is_possible(flags.configure(given)))
    offer("weights", setting(stored, "weights"));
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

void apply_dropout(const Flags& flags, Settings& settings) {
  const Config config = flags.configure(settings);
  if (config.dropout) settings["model"] = with_dropout(config.model, *config.dropout);
}

}  // namespace drover
