#include "drover/jobs/run/run_flags.h"

#include <fmt/format.h>

#include "drover/jobs/lifecycle/conflicts.h"
#include "drover/jobs/lifecycle/diloco.h"
#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/metrics/metric.h"
#include "drover/jobs/runtime/selection_flags.h"
#include "drover/jobs/runtime/shared_flags.h"
#include "drover/optim/optimizer.h"

namespace drover {
namespace {

FlagGroupOf<RunConfig> script_group() {
  return {
      "The script",
      {{"command", "JSON", "", "The words after --, as a list; this form is for a --config file",
        [](RunConfig& c, V v) { c.command = unpack_words(v.text()); }},
       {"max-restarts", "N", "3", "How often a worker's script is started again after a crash",
        [](RunConfig& c, V v) { c.max_restarts = v.integer(0); }, kLaunch},
       job_flag("seed", "For the order of the batches, and the choice of workers"),
       {"metric", "NAME", "",
        "A figure that the script logs, which then chooses best.h5; write min:NAME or max:NAME "
        "unless it ends as loss and accuracy do",
        [](RunConfig& c, V v) {
          if (!has_direction(c.metric = v.text()))
            v.refuse("min:NAME or max:NAME, to say which way is better");
        }}}};
}

FlagGroupOf<RunConfig> script_push_group() {
  return {
      "Pushes",
      {{"algorithm", "NAME", "",
        "A preset of other flags, which win over it: diloco or async-diloco",
        [](RunConfig&, V v) {
          if (!v.is("diloco") && !v.is("async-diloco")) v.refuse("diloco or async-diloco");
        }},
       {"local-steps", "N", "",
        "The script's optimizer takes this many steps for each push, so it can be any optimizer; "
        "without this, the servers run it",
        [](RunConfig& c, V v) { c.local.count = v.integer(1, 1'000'000); }},
       push_flag("balance-steps"),
       {"optimizer", "NAME", "auto",
        "What the servers do with the move of local steps; auto is sgd, which averages",
        [](RunConfig& c, V v) { c.optimizer.name = v.choice(update_rules()).name; }},
       push_flag("server-lr",
                 "Its step size; auto is 1 for sgd, or 1 over the workers without rounds"),
       training_flag("momentum", "Its momentum: 0.9 for momentum, nesterov and delayed-nesterov"),
       push_flag("lookahead"),
       push_flag("compress"),
       push_flag("compress-replies")}};
}

void add_diloco(Settings& settings) {
  if (!settings.contains("algorithm")) return;
  const Settings preset = diloco_flags(settings.at("algorithm") == "async-diloco");
  settings.merge(Settings(preset));
  if (settings.at("optimizer") == preset.at("optimizer")) settings.merge(diloco_rule());
}

}  // namespace

const FlagTable<RunConfig>& run_flags() {
  static const FlagTable<RunConfig> flags{
      script_group(),
      script_push_group(),
      {"When to stop (if the script has not)",
       {training_flag("steps", "Updates of the model: pushes, or rounds under bsp"),
        job_flag("max-time"), job_flag("stop-before")}},
      {"Ranks",
       {training_flag("servers"),
        push_flag("sync", "async, ssp (stale synchronous) or bsp (synchronous)"),
        push_flag("max-staleness"), push_flag("group-size"),
        job_flag("device",
                 "cpu hides the GPUs from the script; otherwise each worker sees one, and cuda "
                 "insists on that"),
        job_flag("workers-per-gpu"), job_flag("threads"), job_flag("server-threads"),
        job_flag("shared-memory"),
        job_flag("timeout", "End the job if a rank is silent for this long"),
        job_flag("stall-timeout", "End the job if no script is heard from for this long")}},
      {"Who trains",
       {selection_flag("select",
                       "oort, random or all; auto is oort with --participants, and otherwise all"),
        selection_flag("participants",
                       "Who count in a round, or train at once; auto is half of them"),
        selection_flag("overcommit"), selection_flag("slowdown")}},
      oort_flags(),
      {"Output",
       {job_flag("out"), job_flag("resume"), job_flag("overwrite"),
        training_flag("checkpoint-every"), training_flag("keep-checkpoints"),
        training_flag("checkpoint-parts"), training_flag("max-metric-rows"),
        training_flag("tensorboard"), job_flag("progress"),
        job_flag("dry-run", "Start the scripts, show the layout and their model, and stop"),
        job_flag("config")}}};
  return flags;
}

void refuse_script_conflicts(const Settings& given, const Settings& settings) {
  unpack_words(setting(settings, "command"));
  const RunConfig config = run_flags().configure(settings);
  refuse_if(config.consistency.sync == Sync::allreduce,
            "a script's model lives on the servers, and --sync allreduce has none; use --sync bsp, "
            "with --group-size to sum over NCCL first");
  for (const char* flag : {"optimizer", "server-lr", "momentum"}) {
    refuse_if(
        chosen(given, flag) && !config.steps_locally(),
        fmt::format(
            "--{} is for the move of --local-steps; add that, or set the optimizer in the script",
            flag));
  }
  if (config.chose("optimizer")) check_optimizer_settings(given, config);
  check_device(given, config);
  check_pushes(given, config, config.selection);
  check_oort_flags(given, config.selection);
}

Settings read_script_settings(const std::vector<std::string>& arguments) {
  const auto [given, stored, pretrained] = read_run_settings(run_flags(), arguments);
  Settings settings = run_flags().inherit(given, stored);
  if (!stored.empty() && !chosen(stored, "local-steps") && !given.contains("optimizer"))
    settings.erase("optimizer");  // It records the script's own.
  refuse_if(
      !stored.empty() && setting(settings, "algorithm") != setting(stored, "algorithm"),
      "a run cannot be resumed under another --algorithm; leave it out, or use another --out");
  add_diloco(settings);
  refuse_script_conflicts(given, settings);
  return settings;
}

}  // namespace drover
