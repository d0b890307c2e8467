#include "drover/jobs/cli/testing_flags.h"

#include <fmt/format.h>

#include "drover/jobs/cli/command_line.h"
#include "drover/jobs/cli/train_flags.h"

namespace drover {
namespace {

using V = const Value&;

Flag as_in_training(const char* name, std::string help = "") {
  Flag flag = train_flags().at(name);
  if (!help.empty()) flag.help = std::move(help);
  return flag;
}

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

void require(const Settings& given, const char* flag, std::string_view what) {
  if (!given.contains(flag)) throw InputError(fmt::format("--{} is required: {}", flag, what));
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
       {"Ranks",
        {as_in_training("device"), as_in_training("workers-per-gpu"), as_in_training("math"),
         as_in_training("threads"), as_in_training("timeout"), as_in_training("stall-timeout")}}});
  return flags;
}

Settings read_evaluate_settings(const std::vector<std::string>& arguments) {
  Settings given = read_testing_settings(evaluate_flags(), arguments);
  require(given, "checkpoint", "the model to score");
  require(given, "data", "the rows to score it on");
  return given;
}

}  // namespace drover
