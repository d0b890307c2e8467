#include "drover/workers/data/schema.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"

namespace drover {

NLOHMANN_JSON_SERIALIZE_ENUM(Schema::Role, {{Schema::Role::ignored, "ignored"},
                                            {Schema::Role::number, "number"},
                                            {Schema::Role::text, "text"},
                                            {Schema::Role::label, "label"},
                                            {Schema::Role::id, "id"},
                                            {Schema::Role::time, "time"},
                                            {Schema::Role::weight, "weight"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Schema::Column, name, role, mean, scale, words,
                                                missing, periods)

void Schema::drop_scaling() {
  for (Column& column : columns) {
    if (column.role == Role::time) continue;  // Its unit is not the user's.
    column.missing = std::exchange(column.mean, 0);
    column.scale = 1;
  }
}

const Schema::Column& Schema::label() const {
  static const Column plain{.role = Role::label};
  const auto found = std::ranges::find(columns, Role::label, &Column::role);
  return found == columns.end() ? plain : *found;
}

std::vector<std::size_t> Schema::labels() const {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].role == Role::label) places.push_back(i);
  }
  return places;
}

std::size_t Schema::inputs() const {
  std::size_t count = numbers();
  for (const std::size_t field : fields()) count += columns[field].words.size();
  return count;
}

std::size_t Schema::numbers() const {
  std::size_t count = 0;
  for (const Column& column : columns) count += column.numbers();
  return count;
}

std::vector<std::size_t> Schema::fields() const {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].is_field()) places.push_back(i);
  }
  return places;
}

std::string Schema::title_of(std::size_t column) const {
  return columns[column].name.empty() ? fmt::format("column {}", column + 1)
                                      : quote(columns[column].name);
}

std::string Schema::describe() const {
  const auto list = [&](Role role) {
    constexpr std::size_t kMostListed = 5;
    std::vector<std::string> titles;
    for (std::size_t i = 0; i < columns.size() && titles.size() <= kMostListed; ++i) {
      if (columns[i].role == role)
        titles.push_back(titles.size() < kMostListed ? title_of(i) : "...");
    }
    return fmt::format("{}", fmt::join(titles, ", "));
  };
  const auto count = [&](Role role) { return std::ranges::count(columns, role, &Column::role); };
  const bool scaled = std::ranges::any_of(columns, [](const Column& column) {
    return column.role == Role::number && column.scaling() != Scaling();
  });
  std::string text =
      fmt::format("{} with {} header; {}; {} of numbers{}", counted(std::ssize(columns), "column"),
                  has_header ? "a" : "no",
                  count(Role::label) == 0
                      ? "no label"
                      : fmt::format("the {} {}", count(Role::label) > 1 ? "labels are" : "label is",
                                    list(Role::label)),
                  count(Role::number), scaled ? ", standardised" : "");
  for (const auto& [role, kind] : {std::pair(Role::time, "of times"),
                                   {Role::text, keyed ? "of text" : "of text, one-hot"},
                                   {Role::id, "of ids"},
                                   {Role::weight, "of weights"},
                                   {Role::ignored, "ignored"}}) {
    if (count(role) > 0) text += fmt::format("; {} {} ({})", count(role), kind, list(role));
  }
  if (missing_cells > 0)
    text += fmt::format("; {} filled in",
                        counted(static_cast<std::int64_t>(missing_cells), "missing cell"));
  return text;
}

std::string Schema::json() const {
  const nlohmann::json fields = {{"columns", columns},
                                 {"has_header", has_header},
                                 {"numeric_target", numeric_target},
                                 {"missing_cells", missing_cells},
                                 {"keyed", keyed},
                                 {"list_separator", list_separator}};
  return fields.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Schema Schema::from_json(std::string_view text) {
  try {
    const auto fields = nlohmann::json::parse(text);
    Schema schema;
    fields.at("columns").get_to(schema.columns);
    fields.at("has_header").get_to(schema.has_header);
    fields.at("numeric_target").get_to(schema.numeric_target);
    fields.at("missing_cells").get_to(schema.missing_cells);
    schema.keyed = fields.value("keyed", false);
    schema.list_separator = fields.value("list_separator", schema.list_separator);
    const auto sound = [&](const Column& column) {
      return column.scale > 0 && std::ranges::is_sorted(column.words) &&
             (column.role != Role::id || schema.keyed) &&
             (column.role == Role::time || column.periods.empty());
    };
    if (std::ranges::all_of(schema.columns, sound) && schema.list_separator.size() == 1)
      return schema;
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  throw Error("its description of the columns is malformed");
}

}  // namespace drover
