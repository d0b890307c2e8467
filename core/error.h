#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>

namespace drover {

enum class ErrorKind : std::uint8_t {
  failure,      ///< The job cannot go on, but all ranks can still leave in order.
  bad_input,    ///< The user's flags or files are wrong.
  interrupted,  ///< The user stopped the job before it began.
  lost_rank,    ///< A rank no longer answers, so nothing collective can finish.
  dismissed,    ///< The job has left this rank behind, and another rank says why.
};

/// A message for the user: where, what was found, and what to do next.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::failure)
      : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

class InputError : public Error {
 public:
  explicit InputError(const std::string& message) : Error(message, ErrorKind::bad_input) {}
  InputError(std::string_view path, std::string_view problem);
  InputError(std::string_view path, std::size_t line, std::string_view problem);
};

/// Any exception as an Error. Those that are not one already are prefixed with `where`.
Error to_error(const std::exception_ptr& exception, std::string_view where);

/// Unwinds long work once its job has failed elsewhere. The user sees that failure, not this one.
inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error("the job has failed");
}

/// The system's text for an errno value.
std::string system_message(int error_number);

}  // namespace drover
