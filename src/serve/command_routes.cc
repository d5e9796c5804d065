// Commands and terminals: the service process.Process.
#include <algorithm>

#include "serve/routes.h"
#include "serve/rpc.h"
#include "base/text.h"

namespace cordon {
namespace {

constexpr const char* kKeepalive = R"({"event":{"keepalive":{}}})";

WindowSize size_in(const Json& pty) {
  const auto measure = [&](const char* key, int64_t usual) {
    return static_cast<uint16_t>(pty["size"].number(key, 1, UINT16_MAX, usual));
  };
  return {measure("rows", WindowSize().rows), measure("cols", WindowSize().columns)};
}

std::shared_ptr<Broadcast> chosen(const Visit& visit, const Json& request) {
  const Json& selector = request["process"];
  const std::string tag = selector.text("tag", "");
  const int64_t pid = tag.empty() ? selector.number("pid", 0, UINT32_MAX) : 0;
  if (visit.lease.state != Lease::State::running) visit.fleet.reach(visit.tenant);
  for (const std::shared_ptr<Broadcast>& command : visit.tenant.commands().list()) {
    if (tag.empty() ? command->job().pid() == pid : command->description().text("tag") == tag)
      return command;
  }
  refuse(404, "no command {} is running", tag.empty() ? std::to_string(pid) : tag);
}

// The SDKs show the `error` field, so it includes the network denials.
Json end_event(Job& job) {
  constexpr size_t kMostNamed = 3;
  const Outcome outcome = job.outcome();
  const std::string status = fmt::format("exit status {}", outcome.exit_code);
  Json end = Fields{{"exitCode", outcome.exit_code},
                    {"exited", outcome.kind == Outcome::Kind::exited},
                    {"status", status}};
  if (outcome.exit_code != 0) {
    std::vector<std::string> words = {outcome.message.empty() ? status : outcome.message};
    for (const Incident& incident : job.incidents().list) {
      if (incident.is_denial && words.size() <= kMostNamed)
        words.push_back(fmt::format("denied {}: {}", incident.subject(), incident.why.reason));
    }
    end.set("error", join_words(words, "; "));
  }
  return Fields{{"event", Fields{{"end", end}}}};
}

void relay(RpcStream& stream, Broadcast& command, Broadcast::Listener& listener) {
  const Tick tick = stream.tick(kKeepalive);
  stream.send(fmt::format(R"({{"event":{{"start":{{"pid":{}}}}}}})", command.job().pid()));
  while (const std::optional<Job::Output> output = command.read(listener, tick)) {
    const char* name = output->port == Port::errors ? "stderr" : "stdout";
    stream.send(fmt::format(R"({{"event":{{"data":{{"{}":"{}"}}}}}})",
                            command.has_terminal() ? "pty" : name, to_base64(output->bytes)));
    tick();
  }
  tick();
  stream.send(end_event(command.job()).dump());
  stream.end();
}

// The description stays in memory while the command runs, so a long one is truncated.
Json describe(const Json& config, const Job::Request& request, const std::string& tag) {
  constexpr size_t kLongest = 4 << 10;
  if (tag.size() > kLongest) refuse(400, "the tag is too long");
  const Json brief = Fields{{"cmd", request.command.front().substr(0, kLongest)},
                            {"args", Json::List{request.line.value_or("").substr(0, kLongest)}}};
  return Fields{{"config", config.dump().size() > kLongest ? brief : config}, {"tag", tag}};
}

void start(const Visit& visit) {
  RpcStream stream(visit.exchange);
  const Json& asked = stream.request();
  const Json& config = asked["process"];
  std::vector<std::string> words = config.texts("args");
  words.insert(words.begin(), config.text("cmd"));
  if (join_words(words, "").find('\0') != std::string::npos) refuse(400, "the command holds a NUL");
  const bool is_for_shell = words.size() > 2 && words[words.size() - 2] == "-c";
  const Job::Request request{
      .command = words,
      .folder = absolute_in(visit.lease, config.text("cwd", "")),
      .variables = environment_of(visit.lease, variables_in(config, "envs")),
      .line = is_for_shell && words.size() <= 4 ? words.back() : shell_line(words),
      .has_input = asked.flag("stdin", true),
      .terminal = asked["pty"].is_null() ? std::nullopt : std::optional(size_in(asked["pty"]))};
  visit.tenant.commands().check_room();
  const Json description = describe(config, request, asked.text("tag", ""));
  const auto command = std::make_shared<Broadcast>(visit.fleet.reach(visit.tenant), request,
                                                   description, stream.tick(kKeepalive));
  const auto listener = command->listen();
  visit.tenant.commands().add(command, stream.deadline());
  relay(stream, *command, *listener);
}

void reconnect(const Visit& visit) {
  RpcStream stream(visit.exchange);
  const std::shared_ptr<Broadcast> command = chosen(visit, stream.request());
  relay(stream, *command, *command->listen());
}

Json list(const Visit& visit, const Json& /*request*/) {
  visit.fleet.reach(visit.tenant);
  Json::List all;
  for (const std::shared_ptr<Broadcast>& command : visit.tenant.commands().list())
    all.emplace_back(command->description()).set("pid", command->job().pid());
  return Fields{{"processes", all}};
}

Json send_input(const Visit& visit, const Json& request) {
  const std::shared_ptr<Broadcast> command = chosen(visit, request);
  if (request["input"][command->has_terminal() ? "pty" : "stdin"].is_null())
    refuse(400, "that command {} terminal", command->has_terminal() ? "has a" : "has no");
  const auto bytes = from_base64(request["input"].text(command->has_terminal() ? "pty" : "stdin"));
  if (!bytes) refuse(400, "the input is not base64");
  if (!command->job().write(*bytes, visit.exchange.tick()))
    refuse(412, "the command's input is closed; start it with stdin: true");
  return Fields();
}

Json close_input(const Visit& visit, const Json& request) {
  chosen(visit, request)->job().close_input();
  return Fields();
}

Json send_signal(const Visit& visit, const Json& request) {
  const std::string name = request["signal"].dump();
  const bool kills = name == R"("SIGNAL_SIGKILL")" || name == "9";
  if (!kills && name != R"("SIGNAL_SIGTERM")" && name != "15")
    refuse(400, "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
  chosen(visit, request)->job().signal(kills ? SIGKILL : SIGTERM);
  return Fields();
}

Json resize(const Visit& visit, const Json& request) {
  const std::shared_ptr<Broadcast> command = chosen(visit, request);
  if (!command->has_terminal()) refuse(400, "that command has no terminal");
  command->job().resize(size_in(request["pty"]));
  return Fields();
}

}  // namespace

bool route_commands(const Visit& visit) {
  Exchange& exchange = visit.exchange;
  if (!exchange.is("POST", "/process.Process/*")) return false;
  for (const auto& [name, stream] : {std::pair{"Start", &start}, {"Connect", &reconnect}}) {
    if (exchange.part() != name) continue;
    stream(visit);
    return true;
  }
  for (const auto& [name, call] : {std::pair{"List", &list},
                                   {"SendInput", &send_input},
                                   {"CloseStdin", &close_input},
                                   {"SendSignal", &send_signal},
                                   {"Update", &resize}}) {
    if (exchange.part() != name) continue;
    exchange.reply(200, call(visit, exchange.read_json()));
    return true;
  }
  return false;
}

}  // namespace cordon
