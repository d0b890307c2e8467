#include "drover/jobs/inference/inference_flags.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/rl/impala_flags.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/train/train_flags.h"

namespace drover {
namespace {

using V = const Value&;

FlagGroup deviation_flags() {
  return {"Choosing by deviation",
          {{"tolerance", "X", "",
            "Enough participants that their mean count of samples is within X of everyone's",
            [](Config& c, V v) { c.testing.tolerance = v.positive(); }},
           {"confidence", "X", "auto", "With this probability: 0.8",
            [](Config& c, V v) { c.testing.confidence = v.below_one(); }},
           {"range", "X", "auto",
            "The most samples that one holds, less the fewest; auto is that of the pool",
            [](Config& c, V v) { c.testing.range = v.positive(); }},
           {"overcommit", "X", "auto", "Invite X times as many as are needed: 1.1",
            [](Config& c, V v) { c.testing.overcommit = v.at_least(1); }}}};
}

FlagGroup category_flags() {
  return {
      "Choosing by category",
      {{"request", "LIST", "",
        "The samples wanted, as in cat=100,dog=50, or a CSV file with the columns category and "
        "samples",
        [](Config& c, V v) { c.testing.samples = v.text(); }},
       {"budget", "N", "", "The most participants to use",
        [](Config& c, V v) { c.testing.budget = v.integer(1); }},
       {"exact", "", "off", "Find the fastest plan of all, rather than among the largest holders",
        [](Config& c, V v) { c.testing.exact = v.boolean(); }}}};
}

FlagGroup policy_flags() {
  const auto as_in_impala = [](const char* name, const char* help) {
    Flag flag = impala_flags().at(name);
    if (help != nullptr) flag.help = help;
    return flag;
  };
  return {
      "Playing a policy, which needs no --data",
      {{"episodes", "N", "100", "The ranks share them",
        [](Config& c, V v) { c.play.episodes = v.integer(1, 10'000'000); }},
       {"greedy", "", "off", "Take the likeliest action, rather than draw one",
        [](Config& c, V v) { c.play.greedy = v.boolean(); }},
       {"record", "FILE", "", "Save the first episode as an animated PNG, which a browser plays",
        [](Config& c, V v) {
          c.play.record = v.text();
          if (c.play.record.extension() != ".png" && c.play.record.extension() != ".apng")
            v.refuse("a name that ends in .png, for it writes an animated PNG");
        }},
       as_in_impala("env", "By default, the one that it was trained on"),
       as_in_impala("env-args", "Likewise"),
       as_in_impala("frame-size", "Likewise"),
       as_in_impala("envs-per-actor", "Environments that each rank steps together"),
       as_in_impala("python", nullptr)}};
}

/// Refuses the flags that are for the other kind of checkpoint, and adds a policy's environment.
void suit_to_checkpoint(Settings& given) {
  const Settings stored = glance_at_checkpoint(checkpoint_at(given.at("checkpoint"))).settings;
  const bool policy = stored.contains("env");
  const Flags for_policies({policy_flags()});
  const Flags for_both({evaluate_flags().groups().back()});
  for (const auto& [flag, text] : given) {
    if (flag == "checkpoint" || flag == "seed" || for_both.find(flag) != nullptr ||
        policy == (for_policies.find(flag) != nullptr))
      continue;
    throw InputError(
        fmt::format("--{} does not apply to this checkpoint, which holds {}; leave it out", flag,
                    policy ? "a policy" : "a supervised model"));
  }
  if (!policy || given.emplace("env", stored.at("env")).first->second != stored.at("env")) return;
  for (const char* flag : {"env-args", "frame-size"}) {
    if (stored.contains(flag)) given.emplace(flag, stored.at(flag));
  }
}

void require(const Settings& given, const char* flag, std::string_view what) {
  if (!given.contains(flag)) throw InputError(fmt::format("--{} is required: {}", flag, what));
}

void require_writable(const char* flag, const std::filesystem::path& file) {
  if (file.empty() || access(absolute(file).parent_path().c_str(), W_OK) == 0) return;
  throw InputError(fmt::format("cannot write --{} {}: {}", flag, printable(file.string()),
                               system_message(errno)));
}

void require_with(const Settings& given, std::initializer_list<const char*> flags,
                  const char* needed) {
  for (const char* flag : flags) {
    if (!given.contains(flag) || given.contains(needed)) continue;
    throw InputError(fmt::format("--{} goes with --{}; add that, or leave it out", flag, needed));
  }
}

Settings read_testing_settings(const Flags& flags, const std::vector<std::string>& arguments) {
  Settings given = read_command_line(flags, arguments);
  if (given.contains("tolerance") && given.contains("request")) {
    throw InputError("--tolerance chooses by deviation, and --request by category; give only one");
  }
  require_with(given, {"confidence", "range", "overcommit"}, "tolerance");
  require_with(given, {"budget", "exact", "model-size"}, "request");
  return given;
}

}  // namespace

const Flags& select_flags() {
  static const Flags flags(
      {{"The pool",
        {{"profiles", "FILE", "",
          "A CSV file, which is required, with the columns client, ms_per_sample, bandwidth, and a "
          "count for each category",
          [](Config& c, V v) { c.testing.profiles = v.text(); }},
         {"updates", "FILE", "", "Likewise; its rows replace or join those",
          [](Config& c, V v) { c.testing.updates = v.text(); }},
         {"model-size", "X", "0",
          "What each participant downloads first, in the unit of which bandwidth is per second",
          [](Config& c, V v) { c.testing.model_size = v.non_negative(); }},
         as_in_training("seed", "For the draw by deviation"),
         as_in_training("timeout")}},
       deviation_flags(),
       category_flags()});
  return flags;
}

Settings read_select_settings(const std::vector<std::string>& arguments) {
  Settings given = read_testing_settings(select_flags(), arguments);
  require(given, "profiles", "a CSV file with a row for each client");
  if (!given.contains("tolerance"))
    require(given, "request", "the samples wanted; or else give --tolerance");
  return given;
}

const Flags& evaluate_flags() {
  static const Flags flags(
      {{"Model and data",
        {{"checkpoint", "PATH", "", "A checkpoint.h5, or its run folder, which is required",
          [](Config& c, V v) { c.checkpoint = v.text(); }},
         as_in_training("data", "The rows to score, in any form that train takes"),
         as_in_training("labels"),
         as_in_training("format"),
         as_in_training("max-data-memory"),
         as_in_training("header"),
         as_in_training("decimal"),
         as_in_training("skip-unlabelled"),
         {"split", "NAME", "auto",
          "Of a folder or synthetic data: train, or test; auto is test if there is one",
          [](Config& c, V v) {
            if (!v.is("train") && !v.is("test")) v.refuse("train or test");
            c.split = v.is("test") ? Split::test : Split::train;
          }}}},
       {"Participants, of which --tolerance or --request scores only some",
        {as_in_training("clients", "Divide the rows among N logical clients, instead of the ranks"),
         as_in_training("partition"), as_in_training("client-profiles"),
         as_in_training("seed", "For the partition and the draws")}},
       deviation_flags(),
       category_flags(),
       policy_flags(),
       {"Ranks",
        {as_in_training("device"), as_in_training("workers-per-gpu"), as_in_training("math"),
         as_in_training("threads"), as_in_training("timeout"), as_in_training("stall-timeout")}}});
  return flags;
}

const Flags& predict_flags() {
  static const Flags flags = [] {
    FlagGroup input = evaluate_flags().groups().front();
    std::erase_if(input.flags, [](const Flag& flag) {
      return flag.name == "labels" || flag.name == "skip-unlabelled";
    });
    return Flags({input,
                  {"Output",
                   {{"probabilities", "", "off", "Give each class's, in the order of the classes",
                     [](Config& c, V v) { c.probabilities = v.boolean(); }},
                    {"out", "FILE", "",
                     "A .csv, an .h5, or else text; without it, text goes to standard output",
                     [](Config& c, V v) { c.out = v.text(); }},
                    as_in_training("overwrite", "Replace that file")}},
                  evaluate_flags().groups().back()});
  }();
  return flags;
}

Settings read_predict_settings(const std::vector<std::string>& arguments) {
  Settings given = read_command_line(predict_flags(), arguments);
  require(given, "checkpoint", "the model to run");
  require(given, "data", "the rows to run it on");
  if (glance_at_checkpoint(checkpoint_at(given.at("checkpoint"))).settings.contains("env")) {
    throw InputError("this checkpoint holds a policy; drover evaluate plays it");
  }
  const std::filesystem::path out = setting(given, "out");
  require_writable("out", out);
  if (std::error_code ignored;
      exists(out, ignored) && !predict_flags().configure(given).overwrite) {
    throw InputError(fmt::format("--out {} exists; add --overwrite, or choose another name",
                                 printable(out.string())));
  }
  return given;
}

Settings read_evaluate_settings(const std::vector<std::string>& arguments) {
  Settings given = read_testing_settings(evaluate_flags(), arguments);
  require(given, "checkpoint", "the model to score");
  suit_to_checkpoint(given);
  if (!given.contains("env")) require(given, "data", "the rows to score it on");
  require_writable("record", setting(given, "record"));
  return given;
}

}  // namespace drover
