#include "drover/jobs/train/presets.h"

#include "drover/jobs/lifecycle/diloco.h"

namespace drover {
namespace {

Preset with(Preset preset, Settings flags) {
  flags.merge(preset.flags);
  preset.flags = std::move(flags);
  return preset;
}

Registry<Preset> make_presets() {
  const Settings one_driver{{"servers", "1"}};
  const auto in_rounds = [](const char* optimizer, const char* local_steps, Settings rule) {
    return Preset{{{"sync", "bsp"},
                   {"schedule", "constant"},
                   {"optimizer", optimizer},
                   {"local-steps", local_steps}},
                  std::move(rule)};
  };
  const Preset mllib{
      {{"sync", "bsp"}, {"schedule", "inverse-sqrt"}, {"optimizer", "sgd"}, {"batch", "all"}},
      {{"lr", "1"}},
      {{"steps", "100"}}};
  const Preset combination =
      with(in_rounds("oaa", "auto",
                     {{"momentum", "0.95"}, {"overshoot-momentum", "0.8"}, {"gain-rate", "0.05"}}),
           {{"batch", "32"}});
  const auto diloco = [](bool asynchronous) {
    return with({diloco_flags(asynchronous), diloco_rule()}, {{"local-optimizer", "adamw"}});
  };
  const Preset fedavg = in_rounds("sgd", "20", {});

  return {"algorithm",
          {{"mllib-sgd", with(mllib, one_driver)},
           {"oaa-sgd", in_rounds("oaa", "1", {})},
           {"ls-sgd", with(in_rounds("sgd", "16", {}), one_driver)},
           {"adaptive-ls-sgd", with(combination, one_driver)},
           {"olp-sgd", combination},
           {"fedavg", fedavg},
           {"fedprox", with(fedavg, {{"proximal", "0.1"}})},
           {"fedadam", in_rounds("fedadam", "20", {{"server-lr", "0.01"}})},
           {"fedyogi", in_rounds("fedyogi", "20", {{"server-lr", "0.01"}})},
           {"fedbuff", with(in_rounds("fedbuff", "20", {{"server-lr", "1"}}), {{"sync", "async"}})},
           {"diloco", diloco(false)},
           {"async-diloco", diloco(true)}}};
}

}  // namespace

const Registry<Preset>& presets() {
  static const Registry<Preset> registry = make_presets();
  return registry;
}

}  // namespace drover
