#include "drover/workers/data/tabular/column_roles.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drover/core/error.h"
#include "drover/core/text.h"
#include "drover/workers/data/ids.h"
#include "drover/workers/data/tabular/encoding.h"
#include "drover/workers/data/tabular/spelling.h"

namespace drover {
namespace {

using Role = Schema::Role;

constexpr std::size_t kMostWords = Contents::kMostWords;
constexpr std::size_t kFewValues = Contents::kFewValues;

void standardise(const Moments& values, Schema::Column& column) {
  const Scaling scaling = values.scaling();
  column.mean = scaling.mean;
  column.scale = scaling.scale;
}

class ColumnRoles {
 public:
  ColumnRoles(Schema& schema, TableContents table, const std::string& path,
              const TableOptions& options, Goal goal, const Share& share)
      : schema_(schema),
        table_(std::move(table)),
        path_(path),
        options_(options),
        goal_(goal),
        share_(share) {}

  void settle() && {
    const std::size_t label = table_.label.value_or(table_.columns.size());
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      refuse_words_for_numbers(i);
      if (is_settled(schema_.columns[i])) continue;
      refuse_mixture(i);
      i == label || schema_.columns[i].role == Role::label ? settle_label(i) : settle_input(i);
      if (!is_settled(schema_.columns[i])) refuse_respelling(i);
    }
    if (schema_.keyed && schema_.fields().size() > ids::kMostFields) {
      throw InputError(path_, fmt::format("it has over {} columns of ids or words; use LIBSVM",
                                          format_count(ids::kMostFields)));
    }
    if (table_.label_guessed && table_.rows > 1 &&
        table_.columns[label].words.size() + table_.columns[label].distinct.size() == 1 &&
        table_.columns[label].whole && !schema_.numeric_target) {
      throw InputError(path_, fmt::format("{} was taken for the label, but is the same in every "
                                          "row; name the label with --label-column",
                                          schema_.title_of(label)));
    }
    if (schema_.numbers() == 0 && schema_.fields().empty())
      throw InputError(path_,
                       "it has a label, but no other column to learn from; check its separators");
    if (options_.supervised) warn_of_label(label);
    warn_of_inputs();
  }

 private:
  void warn_of_label(std::size_t label) const {
    const std::string title = schema_.title_of(label);
    if (table_.label_guessed) {
      share_.warn(
          fmt::format("{} was taken for the label, as {}; if it is not, add --label-column", title,
                      label == 0 ? "the one column that could be classes" : "the last column"));
    }
    const Contents& labels = table_.columns[label];
    if (goal_ == Goal::automatic && !table_.several_labels && labels.whole &&
        labels.distinct.size() > kFewValues) {
      share_.warn(fmt::format(
          "the many whole numbers in {} were taken for {}; if they are {}, add --task {}", title,
          schema_.numeric_target ? "amounts" : "classes",
          schema_.numeric_target ? "classes" : "amounts",
          schema_.numeric_target ? "classification" : "regression"));
    }
    for (const std::string& word : labels.words_for_missing.words()) {
      if (labels.texts == 0 || plain_name(word) == "none") continue;
      share_.warn(
          fmt::format("{} in {} was taken for a class; if it marks a row without a label, "
                      "add --skip-unlabelled",
                      quote(word), title));
    }
  }

  std::string_view flags_for_ids() const {
    return options_.supervised ? "--id-columns or --ignore-columns" : "--ignore-columns";
  }

  void warn_of_inputs() const {
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      const Schema::Column& column = schema_.columns[i];
      if (column.role == Role::number && table_.columns[i].whole &&
          ids::are_suggested_by(column.name)) {
        share_.warn(
            fmt::format("the numbers in {} were taken for amounts; if they are ids, name "
                        "that column in {}",
                        schema_.title_of(i), flags_for_ids()));
      }
      if (!table_.columns[i].all_text || table_.named_as_text[i] || is_settled(schema_.columns[i]))
        continue;
      share_.warn(
          fmt::format("{} holds both words and numbers, and all were taken for words; if "
                      "that is right, --text-columns says so",
                      schema_.title_of(i)));
    }
  }

  void refuse_words_for_numbers(std::size_t i) const {
    const Role role = schema_.columns[i].role;
    if (table_.columns[i].texts == 0 ||
        (role != Role::weight && (role != Role::label || !table_.several_labels)))
      return;
    throw InputError(fmt::format("{} in {} {}", table_.columns[i].first_text, schema_.title_of(i),
                                 role == Role::weight
                                     ? kIsNoWeight
                                     : "is text, but several labels must all be numbers; write "
                                       "each class as a column of 0 and 1"));
  }

  void refuse_mixture(std::size_t i) const {
    const Contents& contents = table_.columns[i];
    if (contents.texts == 0 && !contents.first_too_large.empty())
      throw InputError(contents.first_too_large + " is too large a number; mend or remove it");
    if (contents.texts == 0 || contents.numbers == 0) return;
    throw InputError(
        fmt::format("{} in {} is text among numbers; mend it, or name that column in "
                    "--text-columns or --ignore-columns",
                    contents.first_text, schema_.title_of(i)));
  }

  void refuse_respelling(std::size_t i) const {
    const auto twins =
        table_.named_as_text[i] ? std::nullopt : find_respelling(table_.columns[i].sorted_words());
    if (!twins) return;
    throw InputError(path_, fmt::format("{} holds both {} and {}, which differ only in {}; spell "
                                        "them alike or, if they do differ, "
                                        "name that column in --text-columns",
                                        schema_.title_of(i), quote(twins->first),
                                        quote(twins->second), twins->difference));
  }

  bool has_unread_dates(std::size_t i) const {
    const std::string& first = table_.columns[i].words.words().front();
    return !table_.named_as_text[i] && (is_local_date(first) || parse_time(first));
  }

  std::string describe_unread_dates(std::size_t i) const {
    return fmt::format(
        "{} was read as words, though it begins with {}; to have it read as "
        "times, write every cell as YYYY-MM-DD, perhaps with HH:MM:SS",
        schema_.title_of(i), quote(table_.columns[i].words.words().front()));
  }

  void settle_input(std::size_t i) {
    const Contents& contents = table_.columns[i];
    Schema::Column& column = schema_.columns[i];
    schema_.missing_cells += contents.missing;
    if (contents.trained_numbers.count == 0 && contents.trained_words.empty()) {
      column.role = Role::ignored;  // Only held-out rows fill it.
      return;
    }
    if (contents.texts == 0) return standardise(contents.trained_numbers, column);
    if (contents.times == contents.texts && !table_.named_as_text[i] &&
        options_.reader_version > 1) {
      column.role = Role::time;
      column.periods = contents.trained_times.periods();
      return standardise(contents.trained_times.moments, column);
    }
    if (has_unread_dates(i)) share_.warn(describe_unread_dates(i));

    const std::size_t words = contents.words.size();
    // If they are numbers in a notation that is not read, the example shows it.
    const std::vector<std::string>& all = contents.words.words();
    const auto odd = std::ranges::find_if(all, [](const auto& word) { return !parse_real(word); });
    const std::string example = quote(odd != all.end() ? *odd : all.front());
    if (words > kMostWords) {
      share_.warn(
          fmt::format("{} holds over {} different texts, such as {}, which were taken for "
                      "ids; name that column in {}",
                      schema_.title_of(i), format_count(kMostWords), example, flags_for_ids()));
      column.role = Role::id;
      schema_.keyed = true;
      return;
    }
    if (words > kFewValues && 2 * words > contents.texts && !table_.named_as_text[i]) {
      if (has_unread_dates(i)) throw InputError(path_, describe_unread_dates(i));
      throw InputError(
          path_, fmt::format("{} holds {} different texts, as names would, such as {}; add it to "
                             "--ignore-columns{}",
                             schema_.title_of(i), words, example,
                             options_.supervised ? ", or to --id-columns" : ""));
    }
    column.role = Role::text;
    column.words = contents.sorted_trained_words();
  }

  void settle_label(std::size_t i) {
    Contents& contents = table_.columns[i];
    Schema::Column& column = schema_.columns[i];
    column.role = Role::label;
    if (table_.several_labels) {
      schema_.numeric_target = true;  // The Problem decides what they are, and scales them.
    } else if (contents.texts == 0) {
      const std::size_t distinct = contents.distinct.size();
      const bool amounts = !contents.whole || (options_.one_output && distinct > 2) ||
                           (distinct > kFewValues &&
                            (distinct > table_.rows / 10 || distinct > contents.most_distinct));
      schema_.numeric_target = goal_ == Goal::regression || (goal_ == Goal::automatic && amounts);
      if (schema_.numeric_target) standardise(contents.trained_numbers, column);
    } else if (goal_ == Goal::regression || contents.words.size() > contents.most_words) {
      throw InputError(fmt::format(
          "{} is the label, in {}, and {}; choose another with --label-column", contents.first_text,
          schema_.title_of(i),
          goal_ == Goal::regression ? "regression needs a number" : "there are too many classes"));
    } else {
      // A class may well be called None.
      for (const std::string& word : contents.words_for_missing.words()) contents.words.add(word);
      column.words = contents.sorted_words();
    }
  }

  Schema& schema_;
  TableContents table_;
  const std::string& path_;
  const TableOptions& options_;
  Goal goal_;
  const Share& share_;
};

}  // namespace

bool is_settled(const Schema::Column& column) {
  const Role role = column.role;
  return role == Role::ignored || role == Role::id || role == Role::time || role == Role::weight;
}

void settle_columns(Schema& schema, TableContents contents, const std::string& path,
                    const TableOptions& options, Goal goal, const Share& share) {
  ColumnRoles(schema, std::move(contents), path, options, goal, share).settle();
}

}  // namespace drover
