#include "drover/jobs/inference/inference_flags.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "drover/jobs/checkpoint/checkpoint.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/inference/predictions.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/selection_flags.h"
#include "drover/jobs/runtime/shared_flags.h"

namespace drover {
namespace {

FlagGroupOf<TestingConfig> deviation_flags() {
  return {"Choosing by deviation",
          {{"tolerance", "X", "",
            "Enough participants that their mean count of samples is within X of everyone's",
            [](TestingConfig& c, V v) { c.testing.tolerance = v.positive(); }},
           {"confidence", "X", "auto", "With this probability: 0.8",
            [](TestingConfig& c, V v) { c.testing.confidence = v.below_one(); }},
           {"range", "X", "auto",
            "The most samples that one holds, less the fewest; auto is that of the pool",
            [](TestingConfig& c, V v) { c.testing.range = v.positive(); }},
           {"overcommit", "X", "auto", "Invite X times as many as are needed: 1.1",
            [](TestingConfig& c, V v) { c.testing.overcommit = v.at_least(1); }}}};
}

FlagGroupOf<TestingConfig> category_flags() {
  return {
      "Choosing by category",
      {{"request", "LIST", "",
        "The samples wanted, as in cat=100,dog=50, or a CSV file with the columns category and "
        "samples",
        [](TestingConfig& c, V v) { c.testing.samples = v.text(); }},
       {"budget", "N", "", "The most participants to use",
        [](TestingConfig& c, V v) { c.testing.budget = v.integer(1); }},
       {"exact", "", "off", "Find the fastest plan of all, rather than among the largest holders",
        [](TestingConfig& c, V v) { c.testing.exact = v.boolean(); }}}};
}

FlagGroupOf<EvaluateConfig> policy_flags() {
  return {
      "Playing a policy, which needs no --data",
      {{"episodes", "N", "100", "The ranks share them",
        [](EvaluateConfig& c, V v) { c.episodes = v.integer(1, 10'000'000); }},
       {"greedy", "", "off", "Take the likeliest action, rather than draw one",
        [](EvaluateConfig& c, V v) { c.greedy = v.boolean(); }},
       {"record", "FILE", "", "Save the first episode as an animated PNG, which a browser plays",
        [](EvaluateConfig& c, V v) {
          c.record = v.text();
          if (c.record.extension() != ".png" && c.record.extension() != ".apng")
            v.refuse("a name that ends in .png, for it writes an animated PNG");
        }},
       environment_flag("env", "By default, the one that it was trained on"),
       environment_flag("env-args", "Likewise"),
       environment_flag("frame-size", "Likewise"),
       environment_flag("envs-per-actor", "Environments that each rank steps together"),
       environment_flag("python")}};
}

FlagGroupOf<InferenceConfig> model_and_data_flags() {
  return {"Model and data",
          {{"checkpoint", "PATH", "", "A checkpoint.h5, or its run folder, which is required",
            [](InferenceConfig& c, V v) { c.checkpoint = v.text(); }},
           data_flag("data", "The rows to score, in any form that train takes"),
           data_flag("labels"),
           data_flag("format"),
           data_flag("max-data-memory"),
           data_flag("header"),
           data_flag("decimal"),
           data_flag("skip-unlabelled"),
           data_flag("image-size"),
           {"split", "NAME", "auto",
            "Of a folder or synthetic data: train, or test; auto is test if there is one",
            [](InferenceConfig& c, V v) {
              if (!v.is("train") && !v.is("test")) v.refuse("train or test");
              c.split = v.is("test") ? Split::test : Split::train;
            }}}};
}

FlagGroupOf<JobConfig> lone_rank_flags() {
  return {"Ranks",
          {job_flag("device"), job_flag("workers-per-gpu"), job_flag("math"), job_flag("threads"),
           job_flag("timeout"), job_flag("stall-timeout")}};
}

Settings stored_settings(const Settings& given) {
  const std::filesystem::path path = checkpoint_at(given.at("checkpoint"));
  Settings stored = glance_at_checkpoint(path).settings;
  require_built_in_model(path, stored);
  return stored;
}

/// Refuses the flags that are for the other kind of checkpoint, and adds a policy's environment.
void suit_to_checkpoint(Settings& given) {
  const Settings stored = stored_settings(given);
  const bool policy = stored.contains("env");
  const FlagTable<EvaluateConfig> for_policies{policy_flags()};
  const FlagTable<JobConfig> for_both{lone_rank_flags()};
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

const FlagTable<SelectConfig>& select_flags() {
  static const FlagTable<SelectConfig> flags{
      {"The pool",
       {{"profiles", "FILE", "",
         "A CSV file, which is required, with the columns client, ms_per_sample, bandwidth, and a "
         "count for each category",
         [](TestingConfig& c, V v) { c.testing.profiles = v.text(); }},
        {"updates", "FILE", "", "Likewise; its rows replace or join those",
         [](TestingConfig& c, V v) { c.testing.updates = v.text(); }},
        {"model-size", "X", "0",
         "What each participant downloads first, in the unit of which bandwidth is per second",
         [](TestingConfig& c, V v) { c.testing.model_size = v.non_negative(); }},
        job_flag("seed", "For the draw by deviation"),
        job_flag("timeout")}},
      deviation_flags(),
      category_flags()};
  return flags;
}

Settings read_select_settings(const std::vector<std::string>& arguments) {
  Settings given = read_testing_settings(select_flags(), arguments);
  require(given, "profiles", "a CSV file with a row for each client");
  if (!given.contains("tolerance"))
    require(given, "request", "the samples wanted; or else give --tolerance");
  return given;
}

const FlagTable<EvaluateConfig>& evaluate_flags() {
  static const FlagTable<EvaluateConfig> flags{
      model_and_data_flags(),
      {"Participants, of which --tolerance or --request scores only some",
       {selection_flag("clients", "Divide the rows among N logical clients, instead of the ranks"),
        selection_flag("partition"), selection_flag("client-profiles"),
        job_flag("seed", "For the partition and the draws")}},
      deviation_flags(),
      category_flags(),
      policy_flags(),
      lone_rank_flags()};
  return flags;
}

const FlagTable<PredictConfig>& predict_flags() {
  static const FlagTable<PredictConfig> flags = [] {
    FlagGroupOf<InferenceConfig> input = model_and_data_flags();
    std::erase_if(input.flags, [](const auto& flag) {
      return flag.name == "labels" || flag.name == "skip-unlabelled";
    });
    return FlagTable<PredictConfig>{
        input,
        {"Output",
         {{"probabilities", "", "off", "Give each class's, in the order of the classes",
           [](PredictConfig& c, V v) { c.probabilities = v.boolean(); }},
          {"keep-columns", "LIST", "",
           "Columns of --data to copy beside each prediction, such as an id; for images, file",
           [](PredictConfig& c, V v) { c.kept_columns = {v.text()}; }},
          {"out", "FILE", "",
           "A .csv, an .h5, or else text; without it, text goes to standard output. With a * in "
           "the name, each rank writes its own part",
           [](PredictConfig& c, V v) { c.out = v.text(); }},
          job_flag("overwrite", "Replace that file")}},
        lone_rank_flags()};
  }();
  return flags;
}

Settings read_predict_settings(const std::vector<std::string>& arguments) {
  Settings given = read_command_line(predict_flags(), arguments);
  require(given, "checkpoint", "the model to run");
  require(given, "data", "the rows to run it on");
  if (stored_settings(given).contains("env")) {
    throw InputError("this checkpoint holds a policy; drover evaluate plays it");
  }
  const std::filesystem::path out = setting(given, "out");
  require_writable("out", out);
  if (std::error_code ignored;
      !names_parts(out) && exists(out, ignored) && !predict_flags().configure(given).overwrite) {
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
