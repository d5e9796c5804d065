#include "supervisor/secrets.h"

#include <unistd.h>

#include <algorithm>

#include "base/codec.h"
#include "base/error.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "policy/plain_text.h"
#include "protocol/gateway_setup.h"
#include "sys/helper.h"
#include "sys/process.h"
#include "sys/subprocess.h"

namespace cordon::supervisor {
namespace {

constexpr size_t kMaxSecretLength = 16 << 10;
constexpr size_t kMinDetectableSecret = 6;  // a shorter value would match by chance

// The secret's command keeps the terminal and standard error, so that a password manager can
// prompt. Any other standard input is withheld, as it belongs to the sandboxed command.
std::string output_of(const std::string& command) {
  ProgramResult result = run_program({.argv = {"/bin/sh", "-c", command},
                                      .environment = current_environment(),
                                      .directory = "",
                                      .input = isatty(STDIN_FILENO) == 1 ? STDIN_FILENO : -1,
                                      .output = kCaptured,
                                      .errors = STDERR_FILENO,
                                      .stays_attached = true,
                                      .has_private_arguments = true},
                                     kMaxSecretLength);
  if (result.status != 0) fail("its command failed");
  return std::move(result.output);
}

std::string read_source(const policy::SecretSource& source, const plan::Place& place) {
  if (source.kind == policy::SecretSource::Kind::found) return source.value;
  if (source.kind == policy::SecretSource::Kind::command) return output_of(source.text);
  if (source.kind == policy::SecretSource::Kind::variable) {
    if (getenv(source.text.c_str()) == nullptr)
      fail("the variable is not set; set it, or name another source with --secret-from");
    return environment_value(source.text.c_str());
  }
  const std::string path =
      plan::absolute_path(source.text, place.current_directory, place.caller.home.path);
  plan::check_no_symlink_escape("the file", resolve_path(path), place);
  return policy::plain_text(
      read_all(open_file(kCurrentDirectory, path, O_RDONLY | O_NOCTTY), kMaxSecretLength),
      source.text);
}

// An error says where the value was found only if that name does not itself contain the value.
void check_stays_outside(const std::string& value, const plan::Plan& plan) {
  const auto holds_it = [&](const std::string& text) { return contains_secret({&text, 1}, value); };
  for (const policy::Variable& variable : plan.environment) {
    if (holds_it(variable.name)) fail("its value is in the name of a variable; leave that out");
    if (holds_it(variable.value.value_or("")))
      fail("the variable {} would bring its value into the sandbox; leave that out", variable.name);
  }
  for (const plan::Mount& mount : plan.mounts) {
    if (mount.kind != plan::Mount::Kind::file && mount.kind != plan::Mount::Kind::seed) continue;
    if (holds_it(mount.target)) fail("its value is in a path from {}", mount.reason.text);
    if (holds_it(mount.source))
      fail("its value would be in {} ({}); leave it out there", mount.target, mount.reason.text);
  }
  // The guest gets the rules, and a denial quotes them to the workload.
  for (const auto* rules : {&plan.network.access.allow, &plan.network.access.deny}) {
    if (std::ranges::any_of(*rules, holds_it, &policy::Rule::path))
      fail("its value is in the path of a network rule; write * in its place");
  }
  for (const auto& [program, arguments] : plan.network.added_arguments) {
    if (contains_secret(arguments, value))
      fail("its value is in an --endpoint-arg for {}", program);
  }
}

void check_value(const std::string& value, const plan::Plan& plan,
                 const std::vector<std::string>& command) {
  if (value.empty()) fail("it is empty");
  if (value.size() > kMaxSecretLength) fail("it is longer than 16 KiB");
  if (std::ranges::any_of(value, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }))
    fail("it has several lines or a control character, so no header can carry it");
  check_stays_outside(value, plan);
  if (contains_secret(command, value))
    fail("its value is in the command; quote the variable, so that the sandbox's shell expands it");
}

}  // namespace

bool contains_secret(std::span<const std::string> texts, const std::string& value) {
  return value.size() >= kMinDetectableSecret &&
         std::ranges::any_of(
             texts, [&](const std::string& text) { return text.find(value) != std::string::npos; });
}

std::vector<std::string> fetch_secrets(const plan::Plan& plan, const plan::Place& place,
                                       const std::vector<std::string>& command,
                                       const std::function<void(const std::string&)>& warn) {
  std::vector<std::string> values;
  for (const policy::SecretUse& secret : plan.network.access.secrets) {
    if (secret.is_login()) {
      values.emplace_back();
      continue;
    }
    try {
      values.emplace_back(trim(read_source(plan.network.secret_sources.at(secret.name), place)));
      check_value(values.back(), plan, command);
      if (values.back().size() < kMinDetectableSecret)
        warn(fmt::format("warning: the secret {} is so short that scrubbing may damage replies",
                         secret.name));
    } catch (const Error& error) {
      fail("the secret {}: {}", secret.name, error.what());
    }
  }
  return values;
}

std::string seal_stored_tokens(const std::string& key, const std::string& text) {
  const Fd input = make_memory_file(encoded(std::vector{key, text}));
  Pipe output = make_pipe();
  Helper sealer({plan::find_helper("cordon-gateway"), protocol::kSealArgument},
                {input.get(), output.write.get()});
  output.write.close();
  std::string sealed = read_all(output.read);
  if (const std::optional<std::string> failure = sealer.finish(std::chrono::seconds(10)))
    fail("cannot seal the login's tokens: {}", *failure);
  return sealed;
}

}  // namespace cordon::supervisor
