#include "drover/jobs/inference/testers.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/readers/csv.h"
#include "drover/workers/select/speeds.h"

namespace drover {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// The columns that count samples. One without a name is a spreadsheet's or a data frame's index.
std::vector<std::size_t> category_columns(const CsvTable& table) {
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < table.header().size(); ++i) {
    if (!table.header()[i].empty() && table.has_numbers(i) && i != table.find("client") &&
        i != table.find("ms_per_sample") && i != table.find("bandwidth")) {
      columns.push_back(i);
    }
  }
  if (columns.empty())
    throw InputError(table.path(), "it has no column of sample counts; add one for each category");
  return columns;
}

/// Inserts or overwrites.
void add_profiles(const CsvTable& table, bool needs_speeds, TesterPool& pool) {
  if (category_columns(table).size() != pool.categories.size()) {
    throw InputError(table.path(),
                     "its categories are not those of --profiles; give it the same columns");
  }
  std::vector<std::size_t> columns;
  for (const std::string& name : pool.categories) columns.push_back(table.column(name));
  const std::size_t id_column = table.column("client");

  std::map<std::string, std::size_t> ids;
  for (const std::string& name : pool.names) ids.emplace(name, ids.size());
  std::vector<char> seen(pool.names.size() + table.rows());
  for (std::size_t row = 0; row < table.rows(); ++row) {
    const std::string& name = table.text(row, id_column);
    if (name.empty()) table.refuse(row, id_column, "is empty; name the client");
    const std::size_t id = ids.emplace(name, ids.size()).first->second;
    if (std::exchange(seen[id], 1) != 0)
      table.refuse(row, id_column, "has a row already; keep one");
    if (id == pool.names.size()) pool.names.push_back(name), pool.profiles.emplace_back();

    const ClientSpeed speed = needs_speeds ? ClientSpeed::read(table, row) : ClientSpeed();
    pool.profiles[id] = {{}, speed.ms_per_sample, speed.bandwidth};
    for (const std::size_t column : columns)
      pool.profiles[id].samples.push_back(table.count(row, column));
  }
}

std::size_t find_category(const TesterPool& pool, const std::string& name) {
  auto found = std::ranges::find(pool.categories, name);
  if (found == pool.categories.end()) {
    found = std::ranges::find_if(pool.categories, [&](const std::string& category) {
      return plain_name(category) == plain_name(name) ||
             (parse_real(name) && parse_real(name) == parse_real(category));
    });
  }
  if (found != pool.categories.end()) return found - pool.categories.begin();
  const std::optional<std::string> meant = nearest(name, pool.categories);
  throw InputError(fmt::format("--request names {}, which is not a category; {}", quote(name),
                               meant ? "did you mean " + quote(*meant) + "?"
                                     : "use the names of the columns, or the labels"));
}

SampleCounts read_request(const TesterPool& pool, const std::string& text) {
  SampleCounts wanted(pool.categories.size(), -1);
  const auto want = [&](const std::string& name, std::int64_t count) {
    if (std::exchange(wanted[find_category(pool, name)], count) < 0) return;
    throw InputError(fmt::format("--request names {} twice; keep one", quote(name)));
  };
  std::error_code ignored;
  if (text.find('=') == std::string::npos || std::filesystem::exists(text, ignored)) {
    const CsvTable table(text, "category");
    for (std::size_t row = 0; row < table.rows(); ++row) {
      want(table.text(row, table.column("category")), table.count(row, table.column("samples")));
    }
  } else {
    for (const std::string& item : split(text, ',')) {
      const std::vector<std::string> pair = split(item, '=');
      const std::int64_t count = pair.size() == 2 ? parse_integer(pair[1]).value_or(-1) : -1;
      if (count < 0)
        throw InputError(fmt::format("--request takes CATEGORY=COUNT,..., not {}", quote(item)));
      want(pair[0], count);
    }
  }
  std::ranges::replace(wanted, -1, 0);
  return wanted;
}

OrderedJson name_of(const TesterPool& pool, ClientId client) {
  const std::string& name = pool.names[client];
  const std::optional<std::int64_t> number = parse_integer(name);
  return number && std::to_string(*number) == name ? OrderedJson(*number) : OrderedJson(name);
}

std::vector<Assignment> by_deviation(const TestingSelector& selector, const TesterPool& pool,
                                     const TestingRequest& request, std::uint64_t seed,
                                     OrderedJson& report) {
  std::vector<std::int64_t> totals;
  for (const ClientProfile& profile : pool.profiles) totals.push_back(total_of(profile.samples));
  const auto [fewest, most] = std::ranges::minmax(totals);
  DeviationRequest deviation{request.tolerance.value(),
                             request.range.value_or(std::max<std::int64_t>(1, most - fewest))};
  deviation.confidence = request.confidence.value_or(deviation.confidence);
  deviation.overcommit = request.overcommit.value_or(deviation.overcommit);

  const DeviationChoice choice = selector.by_deviation(deviation, seed);
  report.update(
      {{"method", "deviation"}, {"bound", choice.size.bound}, {"needed", choice.size.needed}});
  std::vector<Assignment> assignments;
  for (const ClientId client : choice.invited) {
    report["clients"].push_back(name_of(pool, client));
    if (assignments.size() < choice.size.needed)
      assignments.push_back({client, pool.profiles[client].samples});
  }
  return assignments;
}

std::vector<Assignment> by_category(const TestingSelector& selector, const TesterPool& pool,
                                    const TestingRequest& request, OrderedJson& report) {
  const CategoryRequest wanted{read_request(pool, request.samples), request.model_size.value_or(0),
                               request.budget, pool.categories};
  const TestPlan plan =
      request.exact ? selector.by_category_exact(wanted) : selector.by_category(wanted);
  report.update({{"method", request.exact ? "exact" : "heuristic"},
                 {"makespan", plan.makespan},
                 {"clients", OrderedJson::array()},
                 {"assignments", OrderedJson::array()}});
  for (const Assignment& assignment : plan.assignments) {
    OrderedJson samples = OrderedJson::object();
    for (const std::size_t j : categories_in(assignment.samples))
      samples[pool.categories[j]] = assignment.samples[j];
    const OrderedJson name = name_of(pool, assignment.client);
    report["clients"].push_back(name);
    report["assignments"].push_back(
        {{"client", name}, {"seconds", assignment.duration}, {"samples", samples}});
  }
  return plan.assignments;
}

}  // namespace

TesterPool read_tester_pool(const TestingRequest& request) {
  const CsvTable table(request.profiles, "client");
  TesterPool pool;
  for (const std::size_t column : category_columns(table))
    pool.categories.push_back(table.header()[column]);
  add_profiles(table, !request.tolerance, pool);
  if (!request.updates.empty())
    add_profiles(CsvTable(request.updates, "client"), !request.tolerance, pool);
  return pool;
}

std::vector<Assignment> choose_testers(const TesterPool& pool, const TestingRequest& request,
                                       std::uint64_t seed, OrderedJson& report) {
  std::vector<ClientId> ids(pool.profiles.size());
  std::iota(ids.begin(), ids.end(), 0);
  TestingSelector selector;
  selector.update(ids, pool.profiles);
  return request.tolerance ? by_deviation(selector, pool, request, seed, report)
                           : by_category(selector, pool, request, report);
}

std::string answer_selection(const TestingRequest& request, std::uint64_t seed) {
  OrderedJson report = OrderedJson::object();
  choose_testers(read_tester_pool(request), request, seed, report);
  return report.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace drover
