#include "supervisor/secrets.h"

#include <unistd.h>

#include <algorithm>

#include "base/codec.h"
#include "base/error.h"
#include "base/text.h"
#include "plan/host/facts.h"
#include "plan/host/variable_files.h"
#include "policy/plain_text.h"
#include "protocol/gateway_setup.h"
#include "sys/helper.h"
#include "sys/process.h"
#include "sys/subprocess.h"

namespace cordon::supervisor {
namespace {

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

// As in dotenv, the last assignment counts.
std::string value_in_env_file(const std::string& name, const std::string& file,
                              const plan::Place& place) {
  std::optional<std::string> value;
  for (const policy::Variable& variable : plan::read_variable_file(file, place)) {
    if (variable.name == name && variable.value) value = variable.value;
  }
  if (!value) fail("{} does not set it", file);
  return *value;
}

std::string read_source(const std::string& name, const policy::SecretSource& source,
                        const plan::Place& place) {
  if (source.kind == policy::SecretSource::Kind::dotenv)
    return value_in_env_file(name, source.text, place);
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
  if (const char* reason = why_no_header_carries(value)) fail("{}", reason);
  check_stays_outside(value, plan);
  if (contains_secret(command, value))
    fail("its value is in the command; quote the variable, so that the sandbox's shell expands it");
}

}  // namespace

const char* why_no_header_carries(const std::string& value) {
  if (value.empty()) return "it is empty";
  if (value.size() > kMaxSecretLength) return "it is longer than 16 KiB";
  if (std::ranges::any_of(value, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }))
    return "it has several lines or a control character, so no header can carry it";
  return nullptr;
}

void check_dotenv_is_masked(
    const plan::Plan& plan, const plan::Place& place, const std::vector<std::string>& values,
    const std::function<std::string(const std::string& path)>& read_staged) {
  for (size_t index = 0; index < values.size(); ++index) {
    const std::string& name = plan.network.access.secrets.at(index).name;
    const policy::SecretSource& source = plan.network.secret_sources.at(name);
    if (source.kind != policy::SecretSource::Kind::dotenv) continue;
    const std::string path =
        plan::absolute_path(source.text, place.current_directory, place.caller.home.path);
    if (read_staged(resolve_path(path).path).find(values[index]) != std::string::npos) {
      fail("the secret {}: the sandbox could read it in {}, which is not masked; --hide that file",
           name, source.text);
    }
  }
}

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
      values.emplace_back(
          trim(read_source(secret.name, plan.network.secret_sources.at(secret.name), place)));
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
