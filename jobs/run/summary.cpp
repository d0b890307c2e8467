#include "drover/jobs/run/summary.h"

#include <nlohmann/json.hpp>

#include <array>

namespace drover {

std::string Summary::json() const {
  using Json = nlohmann::ordered_json;
  constexpr std::array kStatuses{"completed", "target_reached", "interrupted", "failed"};
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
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
      {"servers", servers},
      {"workers", workers},
      {"groups", groups},
      {"gpu_workers", gpu_workers},
      {"out", out},
  };
  if (status == Status::failed) object["error"] = error;
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace drover
