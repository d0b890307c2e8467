#include "drover/jobs/launch/launch_flags.h"

#include <algorithm>

#include "drover/core/machine.h"
#include "drover/jobs/runtime/command_line.h"

namespace drover {
namespace {

std::optional<double> variable(const char* name) {
  const std::string text = environment(name).value_or("");
  const std::optional<double> value = parse_real(text);
  refuse_if(!text.empty() && !(value >= 0),
            fmt::format("{} is {}; set it to a number, or unset it", name, quote(text)));
  return value;
}

}  // namespace

const FlagTable<LaunchConfig>& launch_flags() {
  static const FlagTable<LaunchConfig> flags{
      {"Ranks and hosts",
       {{"ranks", "N", "auto", "Or -n. auto is the slots of --hosts, or the allocation's tasks",
         [](LaunchConfig& c, V v) { c.ranks = v.integer(1, 1 << 24); }},
        {"hosts", "A,B:SLOTS,...", "auto",
         "Those without slots share the ranks; auto is the allocation's nodes, or this host",
         [](LaunchConfig& c, V v) { c.hosts = v.text(); }},
        {"spares", "N", "0", "Leave the last N hosts idle, until they are needed in others' places",
         [](LaunchConfig& c, V v) { c.spares = v.integer(0); }},
        {"min-ranks", "N", "auto", "Do not go on with fewer; auto is half of them",
         [](LaunchConfig& c, V v) { c.min_ranks = v.integer(1); }},
        {"probe-timeout", "TIME", "10", "After a failure, a host has this long to answer",
         [](LaunchConfig& c, V v) { c.probe_timeout = v.duration(1); }},
        {"requeue", "", "off",
         "Have Slurm requeue the job when time is up, or too few ranks are left",
         [](LaunchConfig& c, V v) { c.requeue = v.boolean(); }}}}};
  return flags;
}

LaunchConfig read_launch_config(std::vector<std::string> words) {
  std::ranges::replace(words, std::string("-n"), std::string("--ranks"));
  LaunchConfig config = launch_flags().configure(read_command_line(launch_flags(), words));
  config.most_stalls = static_cast<std::int64_t>(variable("DROVER_RESTARTS").value_or(3));
  config.linger = variable("DROVER_LINGER").value_or(30);
  config.grace = variable("DROVER_GRACE").value_or(150);
  config.silence = variable("DROVER_SILENCE");
  refuse_if(config.requeue && !environment("SLURM_JOB_ID"),
            "--requeue is for a batch job of Slurm's; submit one with sbatch, or leave it out");
  return config;
}

}  // namespace drover
