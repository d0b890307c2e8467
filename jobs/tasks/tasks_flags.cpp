#include "drover/jobs/tasks/tasks_flags.h"

#include "drover/jobs/lifecycle/run_settings.h"
#include "drover/jobs/metrics/metric.h"
#include "drover/jobs/runtime/shared_flags.h"

namespace drover::tasks {

const FlagTable<TasksConfig>& tasks_flags() {
  FlagOf<JobConfig> stall = job_flag(
      "stall-timeout",
      "End the job once the script and all its tasks have waited for one another for this long");
  stall.fallback = "5:00";
  static const FlagTable<TasksConfig> flags{
      {"The script",
       {{"command", "JSON", "", "The words after --, as a list; this form is for a --config file",
         [](TasksConfig& c, V v) { c.command = unpack_words(v.text()); }},
        {"metric", "NAME", "",
         "A figure of drover.report, by which a sweep ranks it; write min:NAME or max:NAME unless "
         "it ends as loss and accuracy do",
         [](TasksConfig& c, V v) {
           if (!has_direction(c.metric = v.text()))
             v.refuse("min:NAME or max:NAME, to say which way is better");
         }}}},
      {"Each host",
       {{"cpus", "N", "auto",
         "For its tasks; auto is its ranks' cores, or the ranks that serve if those are more",
         [](TasksConfig& c, V v) { c.cpus = static_cast<int>(v.integer(1, 4096)); }},
        job_flag("device",
                 "cpu hides its GPUs from the tasks, and cuda insists that there are some"),
        {"max-store-memory", "SIZE", "auto",
         "Shared memory for values, past which they go to disk; auto is 30% of what is free",
         [](TasksConfig& c, V v) { c.store_memory = v.bytes(); }},
        {"spill-dir", "DIR", "auto",
         "Where they then go, which should be a local disk; auto is TMPDIR, or /tmp",
         [](TasksConfig& c, V v) { c.spill_folder = v.text(); }}}},
      {"When to stop (if the script has not)",
       {job_flag("max-time",
                 "Seconds or H:MM:SS from launch; then end the script, and exit with 75"),
        job_flag("stop-before"),
        job_flag("timeout", "End the job if a rank is silent for this long"), stall}},
      {"Output",
       {job_flag("out"),
        job_flag("resume", "Run the script again in --out, where it may find its own earlier work"),
        job_flag("overwrite"), job_flag("progress"),
        job_flag("dry-run", "Show the hosts and what they offer, and stop"), job_flag("config")}}};
  return flags;
}

void refuse_tasks_conflicts(const Settings& /*given*/, const Settings& settings) {
  unpack_words(setting(settings, "command"));
  tasks_flags().configure(settings);
}

Settings read_tasks_settings(const std::vector<std::string>& arguments) {
  Settings given = read_launch_settings(tasks_flags(), arguments);
  refuse_tasks_conflicts(given, given);
  return given;
}

}  // namespace drover::tasks
