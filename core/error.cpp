#include "drover/core/error.h"

#include <fmt/format.h>

#include <new>
#include <system_error>

#include "drover/core/text.h"

namespace drover {

InputError::InputError(std::string_view path, std::string_view problem)
    : InputError(fmt::format("{}: {}", printable(path), problem)) {}

InputError::InputError(std::string_view path, std::size_t line, std::string_view problem)
    : InputError(fmt::format("{}:{}: {}", printable(path), line, problem)) {}

Error to_error(const std::exception_ptr& exception, std::string_view where) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(fmt::format("{} ran out of memory; --dry-run shows what the job needs", where));
  } catch (const std::exception& error) {
    return Error(fmt::format("{}: {}", where, error.what()));
  } catch (...) {
    return Error(fmt::format("{}: an exception of unknown type", where));
  }
}

std::string system_message(int error_number) {
  return std::generic_category().message(error_number);
}

}  // namespace drover
