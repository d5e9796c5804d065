// A dev container's files, which a cloned repository brings.
#include "policy/compose.h"
#include "policy/devcontainer.h"
#include "target.h"

namespace cordon::fuzz {
namespace {

void check_container_settings(const policy::DevcontainerFile& file) {
  constexpr std::string_view kUnknown = "\xff ungranted";  // no JSON string holds this
  policy::ContainerVariables variables{"/a", "/a/b", "b", "id"};
  variables.local["\xff"] = kUnknown;
  const auto check_text = [&](const std::string& text) {
    const std::string expanded = variables.expand(text, {"PATH=/bin"});
    REQUIRE(expanded.find('\0') == std::string::npos &&
            expanded.find(kUnknown) == std::string::npos);
    if (text.find("${") == std::string::npos) REQUIRE(expanded == text);
  };
  for (const std::string& name : file.settings.variable_names())
    REQUIRE(!name.empty() && name.find('=') == std::string::npos);
  for (const auto& [name, value] : file.settings.container_env) check_text(value);
  for (const policy::LifecycleStep& step : file.settings.steps) {
    for (const policy::LifecycleCommand& command : step.commands) {
      REQUIRE(!command.argv.empty());
      for (const std::string& word : command.argv) check_text(word);
    }
  }
  for (const policy::ForwardedPort& each : file.settings.ports)
    REQUIRE(each.port != 0 && each.host_port != 0);
}

// The file, and after a null byte a Compose file as JSON.
void devcontainer(std::string_view input) {
  policy::DevcontainerFile file = policy::parse_devcontainer(take_part(input, '\0'));
  if (!input.empty()) policy::add_compose_service({Json::parse(input)}, "/a/.devcontainer", file);
  check_container_settings(file);
}

Strings devcontainer_seeds() {
  return {R"json({ // a comment
    "build": {"dockerfile": "D", "context": "..", "args": {"A": "${localEnv:A:b}"}},
    "features": {"r.test/f/g:1": {"v": true}, "./h": "2"}, "forwardPorts": [1, "db:2"],
    "appPort": "127.0.0.1:3:4/tcp", "remoteEnv": {"P": "${containerEnv:PATH}:/x", "Q": null},
    "mounts": ["type=bind,src=/a,dst=/b", {"target": "/c"}], "workspaceMount": "source=a,target=/w",
    "onCreateCommand": "a", "postStartCommand": {"b": ["c", "${devcontainerId}"]},})json",
          std::string(R"({"dockerComposeFile": "c", "service": "s", "workspaceFolder": "/w/x"})") +
              '\0' +
              R"({"services": {"s": {"build": {"args": ["A=${B:-c}$$"]}, "environment": {"D": "$E"},
              "volumes": ["..:/w:cached", {"source": "v", "target": "/v"}]}, "t": {}}})"};
}

const Registration kDevcontainers[] = {{"devcontainer", {devcontainer, devcontainer_seeds}}};

}  // namespace
}  // namespace cordon::fuzz
