// Passes a request to `cordon`, in a process of its own; see protocol/page_call.h.
#pragma once

#include <string>

#include "serve/exchange.h"
#include "sys/subprocess.h"

namespace cordon::ui {

// A reply of JSON lines that goes on until the client leaves.
class LineStream {
 public:
  LineStream(serve::Exchange& exchange, const std::atomic<bool>& is_closing)
      : exchange_(exchange), is_closing_(is_closing) {}

  // The first call begins the reply.
  void send(std::string_view bytes);
  // Call between lines. Throws Hangup if the stream should end, and keeps it alive otherwise.
  void tick();

 private:
  serve::Exchange& exchange_;
  const std::atomic<bool>& is_closing_;
  Clock::time_point last_sent_ = Clock::now();
};

class Calls {
 public:
  explicit Calls(std::string program) : program_(std::move(program)) {}

  // The work goes on to its end even if the client leaves. `sandbox` may be empty.
  void answer(serve::Exchange& exchange, const std::string& call, const std::string& sandbox) const;
  void stream_events(serve::Exchange& exchange, LineStream stream) const;

 private:
  [[nodiscard]] Program program_for(serve::Exchange& exchange, const std::string& call,
                                    const std::string& sandbox, FdRef request) const;

  std::string program_;
};

}  // namespace cordon::ui
