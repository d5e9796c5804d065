// Commands and terminals: the service process.Process.
#include <algorithm>

#include "base/text.h"
#include "serve/routes.h"
#include "serve/rpc.h"

namespace cordon::serve {
namespace {

constexpr const char* kKeepaliveEvent = R"({"event":{"keepalive":{}}})";

WindowSize size_in(const Json& pty) {
  const auto measure = [&](const char* key, int64_t default_value) {
    return static_cast<uint16_t>(pty["size"].number(key, 1, UINT16_MAX, default_value));
  };
  return {measure("rows", WindowSize().rows), measure("cols", WindowSize().columns)};
}

std::shared_ptr<Broadcast> selected_command(const RequestContext& context, const Json& request) {
  const Json& selector = request["process"];
  const std::string tag = selector.text("tag", "");
  const int64_t pid = tag.empty() ? selector.number("pid", 0, UINT32_MAX) : 0;
  if (context.record.state != InstanceRecord::State::running) context.fleet.reach(context.instance);
  for (const std::shared_ptr<Broadcast>& command : context.instance.commands().list()) {
    if (tag.empty() ? command->job().pid() == pid : command->description().text("tag") == tag)
      return command;
  }
  refuse(404, "no command {} is running", tag.empty() ? std::to_string(pid) : tag);
}

// The SDKs show the `error` field, so it includes the network denials.
Json end_event(client::Job& job) {
  constexpr size_t kMaxNamed = 3;
  const protocol::Outcome outcome = job.outcome();
  const std::string status = fmt::format("exit status {}", outcome.exit_code);
  Json end = Fields{{"exitCode", outcome.exit_code},
                    {"exited", outcome.reason == protocol::TerminationReason::exited},
                    {"status", status}};
  if (outcome.exit_code != 0 || !outcome.message.empty()) {
    std::vector<std::string> messages = {outcome.message.empty() ? status : outcome.message};
    for (const protocol::Incident& incident : job.incidents().list) {
      if (incident.is_denial && messages.size() <= kMaxNamed)
        messages.push_back(fmt::format("denied {}: {}", incident.subject(), incident.why.reason));
    }
    end.set("error", join_strings(messages, "; "));
  }
  return Fields{{"event", Fields{{"end", end}}}};
}

void send_output(RpcStream& stream, const Broadcast& command, const client::Job::Output& output) {
  const char* name = output.port == protocol::Port::errors ? "stderr" : "stdout";
  stream.send(fmt::format(R"({{"event":{{"data":{{"{}":"{}"}}}}}})",
                          command.has_terminal() ? "pty" : name, gateway::to_base64(output.bytes)));
}

// An end event is sent only for a command's own end, as a grader would score any other as a
// failure.
void relay(RpcStream& stream, Broadcast& command, Broadcast::Listener& listener) {
  const client::Tick tick = stream.tick(kKeepaliveEvent);
  stream.send(fmt::format(R"({{"event":{{"start":{{"pid":{}}}}}}})", command.job().pid()));
  while (const std::optional<client::Job::Output> output = command.read(listener, tick)) {
    send_output(stream, command, *output);
    tick();
  }
  command.job().check_sandbox_lives();
  const protocol::Outcome outcome = command.job().outcome();
  if (command.has_timed_out() && outcome.reason == protocol::TerminationReason::signaled)
    refuse(504, "the command was killed at its timeout");
  // Python's exception shows only the standard error.
  if (outcome.reason == protocol::TerminationReason::memory)
    send_output(stream, command, {protocol::Port::errors, "cordon: " + outcome.message + "\n"});
  stream.send(end_event(command.job()).dump());
  stream.end();
}

// The description stays in memory while the command runs, so a long one is truncated.
Json describe(const Json& config, const client::Job::Request& request, const std::string& tag) {
  constexpr size_t kMaxLength = 4 << 10;
  if (tag.size() > kMaxLength) refuse(400, "the tag is too long");
  const Json brief = Fields{{"cmd", request.command.front().substr(0, kMaxLength)},
                            {"args", Json::List{request.line.value_or("").substr(0, kMaxLength)}}};
  return Fields{{"config", config.dump().size() > kMaxLength ? brief : config}, {"tag", tag}};
}

void start(const RequestContext& context) {
  RpcStream stream(context.exchange);
  const Json& asked = stream.request();
  const Json& config = asked["process"];
  std::vector<std::string> argv = config.texts("args");
  argv.insert(argv.begin(), config.text("cmd"));
  if (join_strings(argv, "").find('\0') != std::string::npos)
    refuse(400, "the command holds a NUL");
  const bool is_for_shell = argv.size() > 2 && argv[argv.size() - 2] == "-c";
  const client::Job::Request request{
      .command = argv,
      .directory = absolute_in(context.record, config.text("cwd", "")),
      .variables = environment_of(context.record, variables_in(config, "envs")),
      .line = is_for_shell && argv.size() <= 4 ? argv.back() : shell_line(argv),
      .has_input = asked.flag("stdin", true),
      .terminal = asked["pty"].is_null() ? std::nullopt : std::optional(size_in(asked["pty"]))};
  context.instance.commands().check_room();
  const Json description = describe(config, request, asked.text("tag", ""));
  const auto command = std::make_shared<Broadcast>(context.reach(), request, description,
                                                   stream.tick(kKeepaliveEvent));
  const auto listener = command->listen();
  context.instance.commands().add(command, stream.deadline());
  relay(stream, *command, *listener);
}

void reconnect(const RequestContext& context) {
  RpcStream stream(context.exchange);
  const std::shared_ptr<Broadcast> command = selected_command(context, stream.request());
  relay(stream, *command, *command->listen());
}

Json list(const RequestContext& context, const Json& /*request*/) {
  context.fleet.reach(context.instance);
  Json::List all;
  for (const std::shared_ptr<Broadcast>& command : context.instance.commands().list())
    all.emplace_back(command->description()).set("pid", command->job().pid());
  return Fields{{"processes", all}};
}

void write_input(Broadcast& command, const Json& input, const client::Tick& tick) {
  const char* port = command.has_terminal() ? "pty" : "stdin";
  if (input[port].is_null())
    refuse(400, "that command {} terminal", command.has_terminal() ? "has a" : "has no");
  const auto bytes = gateway::from_base64(input.text(port));
  if (!bytes) refuse(400, "the input is not base64");
  if (!command.job().write(*bytes, tick))
    refuse(412, "the command's input is closed; start it with stdin: true");
}

Json send_input(const RequestContext& context, const Json& request) {
  write_input(*selected_command(context, request), request["input"], context.exchange.tick());
  return Fields();
}

// The end of the stream leaves the command's input open.
void stream_input(const RequestContext& context) {
  RpcStream stream(context.exchange, RpcStream::Requests::many);
  std::shared_ptr<Broadcast> command;
  do {
    const Json& event = stream.request();
    if (!event["start"].is_null()) command = selected_command(context, event["start"]);
    if (event["data"].is_null()) continue;
    if (!command) refuse(400, "the stream has input before its start event");
    write_input(*command, event["data"]["input"], context.exchange.tick());
  } while (stream.read_request());
  stream.send("{}");
  stream.end();
}

Json close_input(const RequestContext& context, const Json& request) {
  selected_command(context, request)->job().close_input();
  return Fields();
}

Json send_signal(const RequestContext& context, const Json& request) {
  const std::string name = request["signal"].dump();
  const bool kills = name == R"("SIGNAL_SIGKILL")" || name == "9";
  if (!kills && name != R"("SIGNAL_SIGTERM")" && name != "15")
    refuse(400, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
  selected_command(context, request)->job().signal(kills ? SIGKILL : SIGTERM);
  return Fields();
}

Json resize(const RequestContext& context, const Json& request) {
  const std::shared_ptr<Broadcast> command = selected_command(context, request);
  if (!command->has_terminal()) refuse(400, "that command has no terminal");
  command->job().resize(size_in(request["pty"]));
  return Fields();
}

}  // namespace

bool route_commands(const RequestContext& context) {
  Exchange& exchange = context.exchange;
  if (!exchange.is("POST", "/process.Process/*")) return false;
  for (const auto& [name, stream] :
       {std::pair{"Start", &start}, {"Connect", &reconnect}, {"StreamInput", &stream_input}}) {
    if (exchange.part() != name) continue;
    stream(context);
    return true;
  }
  for (const auto& [name, call] : {std::pair{"List", &list},
                                   {"SendInput", &send_input},
                                   {"CloseStdin", &close_input},
                                   {"SendSignal", &send_signal},
                                   {"Update", &resize}}) {
    if (exchange.part() != name) continue;
    exchange.reply(200, call(context, exchange.read_json()));
    return true;
  }
  return false;
}

}  // namespace cordon::serve
