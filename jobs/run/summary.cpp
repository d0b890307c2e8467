#include "drover/jobs/run/summary.h"

#include <nlohmann/json.hpp>

#include <array>
#include <cmath>

namespace drover {

std::string Summary::json() const {
  using Json = nlohmann::ordered_json;
  constexpr std::array kStatuses{"completed", "target_reached", "interrupted", "failed"};
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const bool classifies = classes > 0;
  Json object{
      {"status", kStatuses.at(static_cast<std::size_t>(status))},
      {"steps", progress.steps},
      {"samples", progress.samples},
      {"epochs", epochs},
      {"train_seconds", train_seconds},
      {"wall_seconds", wall_seconds},
      {"samples_per_second",
       train_seconds > 0 ? static_cast<double>(progress.samples) / train_seconds : 0.0},
      {"train_loss", or_null(quality.train_loss)},
      {"test_loss", or_null(quality.test_loss)},
      {classifies ? "test_accuracy" : "test_mse",
       or_null(classifies ? quality.test_accuracy : quality.test_mse)},
      {"staleness_mean", staleness_mean},
      {"staleness_max", staleness_max},
      {"bytes_pushed", std::llround(bytes_pushed)},
      {"bytes_pulled", std::llround(bytes_pulled)},
      {"local_steps", local_steps},
      {"servers", servers},
      {"workers", workers},
      {"groups", groups},
      {"gpu_workers", gpu_workers},
      {"out", out},
  };
  if (classes == 2) object["test_auc"] = or_null(quality.test_auc);
  if (virtual_seconds) object["virtual_seconds"] = *virtual_seconds;
  object["stragglers"] = Json::array();
  for (const Straggler& s : stragglers) {
    object["stragglers"].push_back({{"worker", s.worker},
                                    {"rank", s.rank},
                                    {"host", s.host},
                                    {"slowdown", s.slowdown},
                                    {"seconds", s.seconds}});
  }
  for (const TableSize& shard : table) {
    object["table_keys"].push_back(shard.keys);
    object["table_bytes"].push_back(std::llround(shard.bytes));
  }
  if (status == Status::failed) object["error"] = error;
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace drover
