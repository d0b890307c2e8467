#include "drover/jobs/report/run_record.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "drover/core/files.h"
#include "drover/core/text.h"
#include "drover/jobs/checkpoint/run_folder.h"
#include "drover/jobs/metrics/bottleneck.h"
#include "drover/jobs/report/timeline.h"
#include "drover/jobs/runtime/job.h"
#include "drover/jobs/runtime/policy_flags.h"
#include "drover/rl/algorithms/algorithms.h"

namespace drover {
namespace {

std::string text_at(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

double total(std::span<const double> values) {
  return std::reduce(values.begin(), values.end());
}

/// Whether its command would take the run's flags with this one changed.
bool could_use(const RunRecord& run, const std::string& flag, const std::string& value) {
  const Settings change{{flag, value}};
  try {
    const JobKind& job = training_jobs().at(job_of(run.manifest.settings));
    job.refuse_conflicts(change, job.flags().inherit(change, run.manifest.settings));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::string limit_of_training(const RunRecord& run) {
  const double waiting = total(run.column("workers", "wait_seconds"));
  const double busy = 1 - waiting / (waiting + total(run.column("workers", "compute_seconds")));
  if (std::isnan(busy)) return "";
  const Settings& flags = run.manifest.settings;
  const std::string sync = setting(flags, "sync");
  const bool alone = std::ranges::all_of(run.column("workers", "worker"), std::logical_not());

  std::string limit;
  std::vector<std::string> advice;
  const auto advise = [&](bool applies, const char* text) {
    if (applies) advice.emplace_back(text);
  };
  if (sync != "async" && !run.summary.value("stragglers", nlohmann::json()).empty()) {
    limit = "stragglers";
    advise(could_use(run, "sync", "async"), "use --sync async");
    advise(could_use(run, "select", "oort"), "use --select oort with fewer --participants");
  } else if (busy >= kSaturated) {
    limit = "workers";
    advise(true, "add ranks or cores");
    // A table's step is mostly lookups, which a GPU does not speed up.
    advise(setting(flags, "weights") != "table" && setting(flags, "device") != "cuda" &&
               run.summary.value("gpu_workers", nlohmann::json(0)) == 0,
           "use --device cuda");
  } else {
    limit = alone ? "updates" : sync == "allreduce" ? "network" : "servers or network";
    advise(!alone && could_use(run, "servers", "2"), "add --servers");
    advise(setting(flags, "batch") != "all",
           run.is_script() ? "use larger batches" : "raise --batch");
    advise(could_use(run, "local-steps", "2"), "raise --local-steps");
  }
  return fmt::format("{} (workers {:.0f}% busy){}{}", limit, 100 * busy, advice.empty() ? "" : ": ",
                     fmt::join(advice, ", or "));
}

std::string limit_of_play(const RunRecord& run) {
  if (const std::string name = text_at(run.summary, "bottleneck"); !name.empty()) {
    return fmt::format("{}: {}", name, text_at(run.summary, "advice"));
  }
  const rl::Algorithm& algorithm = rl::algorithms().at(setting(run.manifest.settings, "algorithm"));
  const auto sum = [&](const char* column) { return total(run.column("rl", column)); };
  const std::optional<Bottleneck> so_far =
      find_bottleneck({sum("environment_seconds"), sum("inference_seconds"),
                       sum("transfer_seconds"), sum("blocked_seconds"), sum("learning_seconds"),
                       sum("learner_transfer_seconds"), sum("starved_seconds")},
                      {.one_host = false,
                       .learners = algorithm.flow == rl::Flow::gradients ? 0 : 1,
                       .take_turns = algorithm.flow == rl::Flow::on_policy});
  return so_far ? so_far->name + ", so far" : "";
}

}  // namespace

RunRecord::RunRecord(const std::filesystem::path& where) : name(where.string()) {
  std::error_code ignored;
  const TaskFolder folder(where);
  if ((tasks = folder.read_record())) {
    manifest.settings = tasks->settings;
    metrics = folder.read_metrics().value_or(StoredMetrics());
    read_state(folder);
    return;
  }
  const std::optional<StoredRun> run =
      is_directory(where, ignored) ? folder.find_run(glance_at_checkpoint) : std::nullopt;
  checkpoint = run ? run->path : checkpoint_at(where);
  manifest = run ? run->manifest : glance_at_checkpoint(checkpoint);
  manifest.settings = complete_policy_settings(std::move(manifest.settings));
  metrics = run ? folder.read_metrics().value_or(StoredMetrics()) : StoredMetrics();
  if (metrics.empty()) metrics = read_metrics(checkpoint);
  state = "one checkpoint";
  if (!run) return;

  warning = run->warning;
  best = folder.history().best();
  read_state(folder);
}

void RunRecord::read_state(const RunFolder& folder) {
  restarts = read_restarts(folder.path());
  if (nlohmann::json stored =
          nlohmann::json::parse(folder.read_summary().value_or(""), nullptr, false);
      stored.is_object()) {
    summary = std::move(stored);
  }
  const std::optional<std::string> holder = folder.holder();
  state = !summary.empty() ? text_at(summary, "status")
          : holder         ? "running, or killed, as " + *holder
                           : "killed";
}

std::span<const double> RunRecord::column(const std::string& table,
                                          const std::string& name_in_table) const {
  const auto columns = metrics.find(table);
  if (columns == metrics.end() || !columns->second.contains(name_in_table)) return {};
  return columns->second.at(name_in_table);
}

std::optional<double> RunRecord::latest(const std::string& table,
                                        const std::string& name_in_table) const {
  const std::span<const double> values = column(table, name_in_table);
  const auto found =
      std::find_if(values.rbegin(), values.rend(), [](double x) { return std::isfinite(x); });
  return found == values.rend() ? std::nullopt : std::optional(*found);
}

std::vector<std::string> RunRecord::logged() const {
  std::vector<std::string> names;
  if (!metrics.contains("log")) return names;
  for (const auto& [figure, values] : metrics.at("log")) {
    if (!is_position_column(figure) && !(is_policy() && figure == "env_steps"))
      names.push_back(figure);
  }
  return names;
}

std::vector<Figures> RunRecord::task_spans() const {
  std::vector<Figures> spans(column("tasks", "function").size());
  for (const char* field :
       {"host", "process", "function", "start", "seconds", "busy_seconds", "tasks"}) {
    const std::span<const double> values = column("tasks", field);
    for (std::size_t i = 0; i < spans.size(); ++i)
      spans[i][field] = i < values.size() ? values[i] : 0;
  }
  const auto known = static_cast<double>(tasks.value().functions.size());
  std::erase_if(spans, [&](const Figures& span) {
    return !(span.at("function") >= 0 && span.at("function") < known);
  });
  return spans;
}

std::vector<FunctionTotal> RunRecord::function_totals() const {
  std::vector<FunctionTotal> totals(tasks.value().functions.size());
  for (const Figures& span : task_spans()) {
    const auto function = static_cast<std::size_t>(span.at("function"));
    totals[function] = {function, totals[function].tasks + span.at("tasks"),
                        totals[function].seconds + span.at("busy_seconds")};
  }
  std::erase_if(totals, [](const FunctionTotal& each) { return each.tasks == 0; });
  std::ranges::stable_sort(totals, std::greater(), &FunctionTotal::seconds);
  return totals;
}

std::vector<std::pair<std::string, std::string>> RunRecord::facts_of_tasks(
    const TaskRecord& record) const {
  constexpr std::size_t kMostFunctions = 20;
  std::vector<std::pair<std::string, std::string>> all{
      {"state", state},
      {"input", command_text(record.settings)},
      {"hosts", format_count(std::ssize(record.hosts))}};
  if (summary.contains("error")) all.emplace_back("error", text_at(summary, "error"));
  const std::vector<FunctionTotal> totals = function_totals();
  for (const FunctionTotal& each :
       std::span(totals).first(std::min(totals.size(), kMostFunctions))) {
    all.emplace_back("ran " + printable(record.functions[each.function]),
                     fmt::format("{} in {} s", counted(std::llround(each.tasks), "task"),
                                 format_figure(each.seconds)));
  }
  for (const std::string& figure : logged()) {
    if (const std::optional<double> value = latest("log", figure))
      all.emplace_back("logged " + printable(figure), format_figure(*value));
  }
  return all;
}

std::vector<std::pair<std::string, std::string>> RunRecord::facts() const {
  if (tasks) return facts_of_tasks(*tasks);
  const Settings& flags = manifest.settings;
  const double samples = total(column("train", "samples"));
  const Seconds seconds = latest("train", "seconds").value_or(0);
  const char* unit = is_policy() ? "environment steps" : "samples";
  std::vector<std::pair<std::string, std::string>> all{
      {"state", state},
      {"error", text_at(summary, "error")},
      {"input", is_script() ? command_text(flags)
                : is_policy()
                    ? fmt::format("{}; {}", setting(flags, "env"), manifest.spaces)
                    : fmt::format("{}; {} of {}", setting(flags, "data"),
                                  counted(manifest.rows, "row"), manifest.problem.describe())},
      {"columns", !manifest.problem.schema.is_table() ? "" : manifest.problem.schema.describe()},
      {"algorithm", is_policy() ? setting(flags, "algorithm") : ""},
      {"model", manifest.model.layers},
      {"optimizer", is_script()
                        ? fmt::format("{}, {}", setting(flags, "optimizer"), setting(flags, "sync"))
                        : fmt::format("{}, lr {}, batch {}{}", setting(flags, "optimizer"),
                                      setting(flags, "lr"), setting(flags, "batch"),
                                      is_policy() ? "" : ", " + setting(flags, "sync"))},
      {"progress",
       fmt::format("{} steps and {} {} in {} s", format_figure(latest("train", "step").value_or(0)),
                   format_figure(samples), unit, format_figure(seconds))},
      {"throughput",
       seconds > 0 ? fmt::format("{} {} a second", format_figure(samples / seconds), unit) : ""}};
  if (const std::optional<double> score = best ? best->metric.score(best->figures) : std::nullopt) {
    const std::string& metric = best->metric.name;
    all.emplace_back("metric", metric);
    all.emplace_back("best",
                     fmt::format("{} at step {}", format_figure(*score), format_count(best->step)));
    if (const std::optional<double> last = latest(is_policy()   ? "rl"
                                                  : is_script() ? "log"
                                                                : "eval",
                                                  best->metric.figure()))
      all.emplace_back("last", format_figure(*last));
  }
  for (const auto& [table, figure] : {std::pair("train", "loss"),
                                      {"eval", "train_loss"},
                                      {"eval", "validation_loss"},
                                      {"eval", "validation_accuracy"},
                                      {"eval", "validation_auc"},
                                      {"eval", "validation_mse"},
                                      {"eval", "validation_mae"},
                                      {"eval", "validation_r2"},
                                      {"eval", "test_loss"},
                                      {"eval", "test_accuracy"},
                                      {"eval", "test_auc"},
                                      {"eval", "test_mse"},
                                      {"eval", "test_mae"},
                                      {"eval", "test_r2"},
                                      {"eval", "greedy_return"},
                                      {"rl", "mean_return"}}) {
    if (const std::optional<double> value = latest(table, figure))
      all.emplace_back(figure, format_figure(*value));
  }
  for (const std::string& figure : logged()) {
    if (const std::optional<double> value = latest("log", figure))
      all.emplace_back("logged " + printable(figure), format_figure(*value));
  }
  all.emplace_back("goodput", describe_goodput(*this));
  all.emplace_back("bottleneck", bottleneck());
  for (const LostRank& lost : manifest.lost) {
    all.emplace_back("lost", fmt::format("rank {} on {}, at step {}", lost.rank, lost.host,
                                         format_count(lost.step)));
  }
  std::erase_if(all, [](const auto& fact) { return fact.second.empty(); });
  return all;
}

std::string RunRecord::bottleneck() const {
  return is_policy() ? limit_of_play(*this) : limit_of_training(*this);
}

std::string format_figure(double value) {
  const bool whole = std::abs(value) >= 1000 && std::abs(value) < 1e15;
  return whole ? format_count(std::llround(value)) : fmt::format("{:.4g}", value);
}

}  // namespace drover
