#include "drover/jobs/survey.h"

#include <nlohmann/json.hpp>

namespace drover {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CgroupLimits, cores, cpu_group, memory, memory_group)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, cores, unbound_cores, cgroup, requested_threads,
                                   threads_are_bound, free_memory, address_space)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shape, channels, height, width, is_image)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Profile, storage, shape, rows, whole_labels, labels)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Problem, storage, shape, classes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Survey, machine, train, test, data_memory)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Facts, problem, rows, test_rows, threads, own_cores, clocks)

namespace {

// CBOR keeps doubles exact, and takes text in any encoding.
std::string to_bytes(const json& value) {
  std::string bytes;
  json::to_cbor(value, bytes);
  return bytes;
}

}  // namespace

std::string encode(const Survey& survey) {
  return to_bytes(survey);
}

std::string encode(const Facts& facts) {
  return to_bytes(facts);
}

Survey decode_survey(std::string_view bytes) {
  return json::from_cbor(bytes).get<Survey>();
}

Facts decode_facts(std::string_view bytes) {
  return json::from_cbor(bytes).get<Facts>();
}

}  // namespace drover
