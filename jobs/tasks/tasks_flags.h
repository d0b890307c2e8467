#pragma once

#include "drover/jobs/runtime/flags.h"
#include "drover/jobs/tasks/tasks_config.h"

namespace drover::tasks {

const FlagTable<TasksConfig>& tasks_flags();

Settings read_tasks_settings(const std::vector<std::string>& arguments);
void refuse_tasks_conflicts(const Settings& given, const Settings& settings);

}  // namespace drover::tasks
