#include "drover/jobs/checkpoint/task_folder.h"

#include <nlohmann/json.hpp>

#include "drover/core/files.h"

namespace drover {
namespace {

constexpr int kRecordVersion = 1;

std::string text_of(const TaskRecord& record) {
  return nlohmann::json{{"format_version", kRecordVersion},
                        {"config", nlohmann::json::parse(settings_to_json(record.settings))},
                        {"hosts", record.hosts},
                        {"functions", record.functions}}
             .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) +
         '\n';
}

}  // namespace

std::optional<TaskRecord> TaskFolder::read_record() const {
  const std::optional<std::string> text = read_file(record_in(path()));
  if (!text) return std::nullopt;
  try {
    const auto stored = nlohmann::json::parse(*text);
    if (stored.at("format_version") <= kRecordVersion)
      return TaskRecord{settings_from_json(stored.at("config").dump()), stored.at("hosts"),
                        stored.at("functions")};
  } catch (const nlohmann::json::exception&) {
    throw InputError(record_in(path()).string(),
                     "it is damaged; metrics.h5 and summary.json can still be read");
  }
  throw InputError(record_in(path()).string(), "a newer Drover wrote it; use that");
}

void TaskFolder::open(const TaskRecord& record, bool may_replace, const std::stop_token& stop) {
  const Paths files{record_in(path()), metrics()};
  check();
  claim(stop);
  make(stop);
  if (is_there(checkpoint()) || is_there(path() / "sweep.json"))
    refuse("it holds a model or a sweep");
  if (!may_replace)
    require_none_of(files, "from an earlier run; add --overwrite, or choose another folder");
  start(files, [&](const std::filesystem::path& staging) {
    replace_file(record_in(staging), text_of(record));
  });
}

void TaskFolder::write(const TaskRecord& record, const std::vector<MetricsTable>& tables) const {
  verify();
  replace_file(record_in(path()), text_of(record));
  write_metrics(tables);
}

}  // namespace drover
