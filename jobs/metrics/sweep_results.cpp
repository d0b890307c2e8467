#include "drover/jobs/metrics/sweep_results.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "drover/core/csv_text.h"
#include "drover/core/hdf5.h"
#include "drover/core/text.h"
#include "drover/jobs/runtime/command_line.h"
#include "drover/jobs/runtime/job.h"

namespace drover {
namespace {

using State = Standing::State;
using Result = SweepRecord::Result;

std::string command_line_of(const SweepRecord& record, std::size_t trial) {
  std::string line =
      fmt::format("{} {}", shell_word(program_invocation_short_name), shell_word(record.command));
  for (const std::string& word :
       write_command_line(training_jobs().at(record.command).flags(), record.flags_of(trial)))
    line.append(" ").append(shell_word(word));
  return line;
}

void write_texts(const hdf5::Object& group, const std::string& name,
                 const std::vector<std::string>& texts) {
  std::vector<const char*> pointers(texts.size());
  std::ranges::transform(texts, pointers.begin(),
                         [](const std::string& text) { return text.c_str(); });
  group.write<const char*>(name, pointers);
}

bool has_replicates(const SweepRecord& record) {
  return record.settings().size() < record.trials.size();
}

std::string score_heading(const SweepRecord& record) {
  return record.metric.name.empty() ? "score" : record.metric.name;
}

std::string rounded(std::optional<double> value, int digits = 5) {
  return value ? fmt::format("{:.{}g}", *value, digits) : "";
}

std::string exact(std::optional<double> value) {
  return value ? fmt::format("{}", *value) : "";
}

/// The best, and as many of the others as a line has room for.
std::string list_trials(const SweepRecord::Replicates& trials) {
  constexpr std::size_t kMost = 5;
  std::string text = SweepRecord::name_of(trials.front());
  for (std::size_t i = 1; i < std::min(trials.size(), kMost); ++i)
    text += fmt::format(", {:03}", trials[i]);
  return trials.size() > kMost ? text + ", ..." : text;
}

}  // namespace

std::vector<std::vector<std::string>> ranked_table(const SweepRecord& record) {
  const bool replicated = has_replicates(record);
  std::vector<std::vector<std::string>> rows(1);
  for (const Result& result : record.ranking()) {
    rows.emplace_back();
    const auto add = [&](const std::string& heading, std::string cell) {
      if (rows.size() == 2) rows.front().push_back(printable(heading));
      rows.back().push_back(std::move(cell));
    };
    std::int64_t samples = 0;
    for (const std::size_t trial : result.trials) samples += record.trials[trial].standing.samples;
    add("rank", std::to_string(rows.size() - 1));
    add(replicated ? "trials" : "trial", list_trials(result.trials));
    add("state", state_name(result.state));
    add((replicated ? "mean " : "") + score_heading(record), rounded(result.mean));
    if (replicated) {
      add("std", rounded(result.deviation, 2));
      add("seeds", std::to_string(result.scored));
    }
    add("samples", format_count(samples));
    for (const auto& [name, value] : record.trials[result.trials.front()].flags) {
      if (!replicated || name != "seed") add(name, printable(value));
    }
  }
  return rows;
}

std::string export_csv(const SweepRecord& record) {
  const bool replicated = has_replicates(record);
  std::string text = "trial,state," + csv_cell(printable(score_heading(record))) + ",samples";
  for (const auto& varied : record.trials.front().flags)
    text.append(",").append(csv_cell(printable(varied.first)));
  if (replicated) text += ",mean,std,seeds";
  for (const Result& result : record.ranking()) {
    for (const std::size_t number : result.trials) {
      const SweepRecord::Trial& trial = record.trials[number];
      text += fmt::format("\n{},{},{},{}", number, state_name(trial.standing.state),
                          exact(record.score(number)), trial.standing.samples);
      for (const auto& varied : trial.flags)
        text.append(",").append(csv_cell(printable(varied.second)));
      if (replicated)
        text +=
            fmt::format(",{},{},{}", exact(result.mean), exact(result.deviation), result.scored);
    }
  }
  return text + '\n';
}

std::string describe_sweep(const SweepRecord& record, std::size_t most_rows) {
  std::vector<std::vector<std::string>> rows = ranked_table(record);
  const std::size_t settings = rows.size() - 1;
  rows.resize(1 + std::min(most_rows, settings));
  std::string text = format_table(rows);
  if (most_rows < settings)
    text += fmt::format("  and {} more, which drover inspect lists\n", settings - most_rows);
  for (std::size_t trial = 0, told = 0; trial < record.trials.size() && told < most_rows; ++trial) {
    const Standing& standing = record.trials[trial].standing;
    if (standing.state != State::failed) continue;
    text += fmt::format("{} failed: {}\n", SweepRecord::name_of(trial), printable(standing.error));
    ++told;
  }
  const std::optional<Result> best = record.best();
  if (!best) return text;
  const std::size_t trial = best->trials.front();
  const std::string winner =
      best->deviation
          ? fmt::format(
                "the setting of {}, with a mean of {} and a standard deviation of {} over {} seeds",
                SweepRecord::name_of(trial), rounded(best->mean), rounded(best->deviation, 2),
                best->scored)
          : SweepRecord::name_of(trial);
  return text + fmt::format("the best is {}:\n  {}\n", winner, command_line_of(record, trial));
}

std::string summarise_sweep(const SweepRecord& record, Status status, Seconds wall_seconds,
                            const std::filesystem::path& folder) {
  using Json = nlohmann::ordered_json;
  std::int64_t samples = 0;
  for (const SweepRecord::Trial& trial : record.trials) samples += trial.standing.samples;
  Json summary{{"status", status_name(status)},
               {"trials", record.trials.size()},
               {"completed", record.count(State::completed)},
               {"stopped", record.count(State::stopped)},
               {"failed", record.count(State::failed)},
               {"samples", samples},
               {"wall_seconds", wall_seconds},
               {"metric", record.metric.name.empty() ? Json() : Json(record.metric.name)}};
  const std::optional<Result> best = record.best();
  const std::size_t trial = best ? best->trials.front() : 0;
  summary["best_trial"] = best ? Json(trial) : Json();
  summary["best_score"] = best && best->mean ? Json(*best->mean) : Json();
  summary["best_std"] = best && best->deviation ? Json(*best->deviation) : Json();
  summary["best_seeds"] = best ? Json(best->scored) : Json();
  summary["best_flags"] = best ? Json::parse(settings_to_json(record.trials[trial].flags)) : Json();
  summary["best_command"] = best ? Json(command_line_of(record, trial)) : Json();
  summary["best_out"] = best ? Json((folder / SweepRecord::name_of(trial)).string()) : Json();
  summary["out"] = folder.string();
  return summary.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void write_sweep_file(const SweepRecord& record, const std::filesystem::path& path) {
  std::vector<std::size_t> order;
  std::vector<double> means;
  std::vector<double> deviations;
  std::vector<std::int64_t> seeds;
  for (const Result& result : record.ranking()) {
    order.insert(order.end(), result.trials.begin(), result.trials.end());
    means.resize(order.size(), result.mean.value_or(std::nan("")));
    deviations.resize(order.size(), result.deviation.value_or(std::nan("")));
    seeds.resize(order.size(), static_cast<std::int64_t>(result.scored));
  }
  const auto column = [&]<class Of>(const Of& of) {
    std::vector<std::invoke_result_t<Of, std::size_t>> values(order.size());
    std::ranges::transform(order, values.begin(), of);
    return values;
  };
  const auto standings = [&]<class Value>(Value Standing::*field) {
    return column([&](std::size_t trial) { return record.trials[trial].standing.*field; });
  };
  hdf5::write_file(path, [&](const hdf5::Object& file) {
    file.set("format_version", SweepRecord::kFormatVersion);
    file.set("command", record.command);
    file.set("config", settings_to_json(record.common));
    file.set("metric", record.metric.name);

    const hdf5::Object trials = file.create_group("trials");
    trials.write<std::int64_t>(
        "trial", column([](std::size_t trial) { return static_cast<std::int64_t>(trial); }));
    trials.write<double>("score", column([&](std::size_t trial) {
                           return record.score(trial).value_or(std::nan(""));
                         }));
    trials.write<double>("mean", means);
    trials.write<double>("std", deviations);
    trials.write<std::int64_t>("seeds", seeds);
    trials.write<std::int64_t>("steps", standings(&Standing::steps));
    trials.write<std::int64_t>("samples", standings(&Standing::samples));
    trials.write<double>("seconds", standings(&Standing::seconds));
    write_texts(trials, "state", column([&](std::size_t trial) {
                  return state_name(record.trials[trial].standing.state);
                }));
    write_texts(trials, "error", standings(&Standing::error));

    const hdf5::Object flags = file.create_group("flags");
    for (const auto& varied : record.trials.front().flags) {
      const auto text = [&](std::size_t trial) {
        return setting(record.trials[trial].flags, varied.first);
      };
      const std::vector<double> numbers =
          column([&](std::size_t trial) { return parse_real(text(trial)).value_or(std::nan("")); });
      if (std::ranges::any_of(numbers, [](double x) { return std::isnan(x); })) {
        write_texts(flags, varied.first, column(text));
      } else {
        flags.write<double>(varied.first, numbers);
      }
    }

    std::vector<double> scores(order.size() * record.rungs.size(), std::nan(""));
    for (std::size_t row = 0; row < order.size(); ++row) {
      for (const auto& [rung, score] : record.trials[order[row]].at_rungs)
        scores.at(row * record.rungs.size() + rung) = score;
    }
    const hdf5::Object rungs = file.create_group("rungs");
    rungs.write<double>("share", record.rungs);
    rungs.write<double>("score", scores, {order.size(), record.rungs.size()});
  });
}

}  // namespace drover
