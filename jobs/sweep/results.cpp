#include "drover/jobs/sweep/results.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "drover/core/csv_text.h"
#include "drover/core/hdf5.h"
#include "drover/core/text.h"
#include "drover/jobs/cli/command_line.h"
#include "drover/jobs/cli/sweep_flags.h"

namespace drover {
namespace {

using State = Standing::State;

std::string command_line_of(const Scoreboard& board, std::size_t trial) {
  std::string line =
      fmt::format("{} {}", shell_word(program_invocation_short_name), shell_word(board.command));
  for (const std::string& word :
       write_command_line(trial_flags(board.command), board.flags_of(trial)))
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

}  // namespace

std::vector<std::vector<std::string>> ranked_table(const Scoreboard& board) {
  std::vector<std::vector<std::string>> rows{
      {"rank", "trial", "state", board.metric.empty() ? "score" : printable(board.metric),
       "samples"}};
  for (const std::size_t number : board.ranking()) {
    const Scoreboard::Trial& trial = board.trials[number];
    const std::optional<double> score = board.score(number);
    rows.push_back({std::to_string(rows.size()), Scoreboard::name_of(number),
                    trial.standing.state_name(), score ? fmt::format("{:.5g}", *score) : "",
                    format_count(trial.standing.samples)});
    for (const auto& varied : board.trials.front().flags) {
      if (rows.size() == 2) rows.front().push_back(printable(varied.first));
      rows.back().push_back(printable(setting(trial.flags, varied.first)));
    }
  }
  return rows;
}

std::string export_csv(const Scoreboard& board) {
  std::string text =
      "trial,state," + csv_cell(board.metric.empty() ? "score" : board.metric) + ",samples";
  for (const auto& varied : board.trials.front().flags)
    text.append(",").append(csv_cell(varied.first));
  for (const std::size_t number : board.ranking()) {
    const Scoreboard::Trial& trial = board.trials[number];
    const std::optional<double> score = board.score(number);
    text += fmt::format("\n{},{},{},{}", number, trial.standing.state_name(),
                        score ? fmt::format("{}", *score) : "", trial.standing.samples);
    for (const auto& varied : trial.flags) text.append(",").append(csv_cell(varied.second));
  }
  return text + '\n';
}

std::string describe_sweep(const Scoreboard& board, std::size_t most_rows) {
  std::vector<std::vector<std::string>> rows = ranked_table(board);
  rows.resize(1 + std::min(most_rows, board.trials.size()));
  std::string text = format_table(rows);
  if (most_rows < board.trials.size())
    text +=
        fmt::format("  and {} more, which drover inspect lists\n", board.trials.size() - most_rows);
  for (std::size_t trial = 0, told = 0; trial < board.trials.size() && told < most_rows; ++trial) {
    const Standing& standing = board.trials[trial].standing;
    if (standing.state != State::failed) continue;
    text += fmt::format("{} failed: {}\n", Scoreboard::name_of(trial), printable(standing.error));
    ++told;
  }
  if (const std::optional<std::size_t> best = board.best())
    text += fmt::format("the best is {}:\n  {}\n", Scoreboard::name_of(*best),
                        command_line_of(board, *best));
  return text;
}

std::string summarise_sweep(const Scoreboard& board, Status status, Seconds wall_seconds,
                            const std::filesystem::path& folder) {
  using Json = nlohmann::ordered_json;
  std::int64_t samples = 0;
  for (const Scoreboard::Trial& trial : board.trials) samples += trial.standing.samples;
  Json summary{{"status", status_name(status)},
               {"trials", board.trials.size()},
               {"completed", board.count(State::completed)},
               {"stopped", board.count(State::stopped)},
               {"failed", board.count(State::failed)},
               {"samples", samples},
               {"wall_seconds", wall_seconds},
               {"metric", board.metric.empty() ? Json() : Json(board.metric)}};
  const std::optional<std::size_t> best = board.best();
  summary["best_trial"] = best ? Json(*best) : Json();
  summary["best_score"] = best ? Json(board.score(*best).value()) : Json();
  summary["best_flags"] = best ? Json::parse(settings_to_json(board.trials[*best].flags)) : Json();
  summary["best_command"] = best ? Json(command_line_of(board, *best)) : Json();
  summary["best_out"] = best ? Json((folder / Scoreboard::name_of(*best)).string()) : Json();
  summary["out"] = folder.string();
  return summary.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void write_sweep_file(const Scoreboard& board, const std::filesystem::path& path) {
  const std::vector<std::size_t> order = board.ranking();
  const auto column = [&]<class Of>(const Of& of) {
    std::vector<std::invoke_result_t<Of, std::size_t>> values(order.size());
    std::ranges::transform(order, values.begin(), of);
    return values;
  };
  const auto standings = [&]<class Value>(Value Standing::*field) {
    return column([&](std::size_t trial) { return board.trials[trial].standing.*field; });
  };
  hdf5::write_file(path, [&](const hdf5::Object& file) {
    file.set("format_version", Scoreboard::kFormatVersion);
    file.set("command", board.command);
    file.set("config", settings_to_json(board.common));
    file.set("metric", board.metric);

    const hdf5::Object trials = file.create_group("trials");
    trials.write<std::int64_t>(
        "trial", column([](std::size_t trial) { return static_cast<std::int64_t>(trial); }));
    trials.write<double>("score", column([&](std::size_t trial) {
                           return board.score(trial).value_or(std::nan(""));
                         }));
    trials.write<std::int64_t>("steps", standings(&Standing::steps));
    trials.write<std::int64_t>("samples", standings(&Standing::samples));
    trials.write<double>("seconds", standings(&Standing::seconds));
    write_texts(trials, "state", column([&](std::size_t trial) {
                  return board.trials[trial].standing.state_name();
                }));
    write_texts(trials, "error", standings(&Standing::error));

    const hdf5::Object flags = file.create_group("flags");
    for (const auto& varied : board.trials.front().flags) {
      const auto text = [&](std::size_t trial) {
        return setting(board.trials[trial].flags, varied.first);
      };
      const std::vector<double> numbers =
          column([&](std::size_t trial) { return parse_real(text(trial)).value_or(std::nan("")); });
      if (std::ranges::any_of(numbers, [](double x) { return std::isnan(x); })) {
        write_texts(flags, varied.first, column(text));
      } else {
        flags.write<double>(varied.first, numbers);
      }
    }

    std::vector<double> scores(order.size() * board.rungs.size(), std::nan(""));
    for (std::size_t row = 0; row < order.size(); ++row) {
      for (const auto& [rung, score] : board.trials[order[row]].at_rungs)
        scores.at(row * board.rungs.size() + rung) = score;
    }
    const hdf5::Object rungs = file.create_group("rungs");
    rungs.write<double>("share", board.rungs);
    rungs.write<double>("score", scores, {order.size(), board.rungs.size()});
  });
}

}  // namespace drover
