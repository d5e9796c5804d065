#include "ui/calls.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/text.h"
#include "protocol/page_call.h"
#include "sys/debug_log.h"
#include "sys/transcript.h"

namespace cordon::ui {
namespace {

constexpr size_t kMaxRequestBytes = 64 << 20;  // an apply names each of its files
constexpr size_t kMaxReplyBytes = 512 << 20;

Fd request_of(serve::Exchange& exchange) {
  if (exchange.method() == "POST") {
    exchange.limit_body(kMaxRequestBytes);
    const std::string body = exchange.read_body();
    return make_memory_file(body.empty() ? "{}" : body);
  }
  Json request = {{"all", exchange.parameter("all") == "1"}};
  for (const char* name : {"since", "against", "id", "version", "side", "sandbox", "sandbox2"}) {
    if (const std::string value = exchange.parameter(name); !value.empty())
      request.set(name, value);
  }
  if (const std::string turn = exchange.parameter("turn"); !turn.empty())
    request.set("turn", parse_number<uint32_t>(turn).value_or(0));
  return make_memory_file(request.dump());
}

[[noreturn]] void refuse_for(const ProgramResult& result, FdRef errors) {
  using enum protocol::PageStatus;
  constexpr std::array kStatuses = {std::pair{bad_request, 400}, std::pair{not_found, 404},
                                    std::pair{outdated, 409}, std::pair{failed, 422}};
  for (const auto& [own, status] : kStatuses) {
    if (result.status == W_EXITCODE(static_cast<int>(own), 0))
      serve::refuse(status, "{}", result.output);
  }
  serve::refuse(500, "cordon {}: {}", describe_status(result.status),
                error_line(end_of_transcript(errors)));
}

Json messages_in(FdRef errors) {
  constexpr std::string_view kPrefix = "cordon: ";
  const std::string text = end_of_transcript(errors);
  Json messages = Json::array();
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(kPrefix)) messages.push_back(line.substr(kPrefix.size()));
  }
  return messages;
}

}  // namespace

void LineStream::send(std::string_view bytes) {
  if (exchange_.status() == 0) exchange_.begin("application/x-ndjson");
  exchange_.send(bytes);
  last_sent_ = Clock::now();
}

void LineStream::tick() {
  if (is_closing_) throw serve::Hangup();
  exchange_.tick()();
  if (Clock::now() > last_sent_ + std::chrono::seconds(15)) send("{\"type\":\"ping\"}\n");
}

Program Calls::program_for(serve::Exchange& exchange, const std::string& call,
                           const std::string& sandbox, FdRef request) const {
  return {.argv = {program_, protocol::kPageCommand, exchange.method(), call, sandbox},
          .environment = with_changes(current_environment(), {"CORDON_DEBUG", kDebugFdVariable}),
          .directory = "",
          .input = request};
}

void Calls::answer(serve::Exchange& exchange, const std::string& call,
                   const std::string& sandbox) const {
  const Fd request = request_of(exchange);
  const Fd errors = make_transcript();
  Program program = program_for(exchange, call, sandbox, request);
  program.output = kCaptured;
  program.errors = errors;
  const ProgramResult result = run_program(program, kMaxReplyBytes);
  if (result.status != 0) refuse_for(result, errors);
  if (call == "image") {
    const std::string_view type = protocol::image_type_of(result.output);
    if (type.empty()) serve::refuse(404, "that version is no PNG, JPEG, GIF or WebP picture");
    return exchange.reply(200, type, result.output);
  }
  if (exchange.method() == "GET" || call == "diffs")
    return exchange.reply(200, "application/json", result.output);
  exchange.reply(200, Json::parse_or_null(result.output).set("messages", messages_in(errors)));
}

void Calls::stream_events(serve::Exchange& exchange, LineStream stream) const {
  const Fd request = request_of(exchange);
  const Fd errors = make_transcript();
  Pipe output = make_pipe();
  Program program = program_for(exchange, "events", "", request);
  program.output = output.write;
  program.errors = errors;
  Process watcher = start_program(program);
  output.write.close();
  std::string unsent;  // the start of a line, or the message of a failure
  for (std::array<char, 64 << 10> bytes{};; stream.tick()) {
    if (!wait_readable(output.read, std::chrono::milliseconds(500))) continue;
    const ssize_t size = read(output.read.get(), bytes.data(), bytes.size());
    if (size <= 0) refuse_for({watcher.wait(), unsent}, errors);
    unsent.append(bytes.data(), size);
    const size_t whole = unsent.rfind('\n') + 1;
    if (whole > 0) stream.send(std::string_view(unsent).substr(0, whole));
    unsent.erase(0, whole);
  }
}

}  // namespace cordon::ui
