#include "gitproxy/host_tools.h"

#include <sys/prctl.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "sys/debug_log.h"
#include "sys/transcript.h"
#include "sys/tree.h"

namespace cordon::gitproxy {
namespace {

constexpr size_t kMaxToolOutput = 64 << 20;

// Git's other variables name a repository or settings, or make it print credentials in a trace.
bool is_kept_variable(std::string_view variable) {
  constexpr auto kKept =
      std::to_array<std::string_view>({"GIT_SSH", "GIT_SSL_", "GIT_PROXY_SSL_", "GIT_HTTP_",
                                       "GIT_ASKPASS=", "GIT_EXEC_PATH=", "GIT_COMMITTER_"});
  return !variable.starts_with("GIT_") ||
         std::ranges::any_of(kKept, [&](auto start) { return variable.starts_with(start); });
}

[[noreturn]] void fail_with_last_words(std::string_view name, int status, FdRef errors) {
  constexpr size_t kMaxLines = 4;
  const std::string text = end_of_transcript(errors);
  std::vector<std::string> lines;
  for (const std::string_view line : split(text, '\n')) lines.emplace_back(trim(line));
  while (lines.size() > kMaxLines) lines.erase(lines.begin());
  fail("{} {} on the host{}{}", name, describe_status(status), lines.empty() ? "" : ":\n",
       join_strings(lines, "\n"));
}

}  // namespace

bool is_untrusted(const ResolvedPath& path, const protocol::GitScope& scope) {
  return std::ranges::any_of(scope.untrusted, [&](const std::string& top) {
    const auto is_inside = [&](const Link& link) { return is_within(link.path, top); };
    return is_within(path.path, top) || std::ranges::any_of(path.links, is_inside);
  });
}

TemporaryDirectory::TemporaryDirectory(const std::string& parent)
    : path_(join(resolve_path(parent).path, "cordon-git-" + random_hex(8))) {
  check(mkdir(path_.c_str(), S_IRWXU), "make {}", path_);
}

TemporaryDirectory::~TemporaryDirectory() {
  try {
    remove_tree(kCurrentDirectory, path_);
  } catch (const std::exception& error) {
    debug("{}", error.what());
  }
}

void make_empty_repository(const std::string& path, std::string_view branch) {
  for (const char* name : {"objects", "refs"}) make_directories(join(path, name), S_IRWXU);
  overwrite_file(kCurrentDirectory, join(path, "HEAD"),
                 fmt::format("ref: refs/heads/{}\n", branch.empty() ? "cordon-none" : branch));
  overwrite_file(kCurrentDirectory, join(path, "config"), "[core]\nbare = true\n");
}

void Child::finish(std::string_view name) {
  input.close();
  output.close();
  if (const int status = process.wait(); status != 0) fail_with_last_words(name, status, errors);
}

HostTools::HostTools(const protocol::GitScope& scope) : scope_(scope) {
  std::vector<std::string> directories;
  const std::string own = environment_value("PATH") + ":/usr/bin:/bin";
  for (const std::string_view directory : split(own, ':')) {
    if (directory.starts_with('/') && !is_untrusted(resolve_path(std::string(directory)), scope))
      directories.emplace_back(directory);
  }
  search_path_ = join_strings(directories, ":");
  environment_ = current_environment();
  std::erase_if(environment_, std::not_fn(is_kept_variable));
  environment_ = with_changes(std::move(environment_),
                              {"PATH=" + search_path_, "GIT_DIR=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
                               "GIT_CONFIG_GLOBAL=/dev/null", "GIT_TERMINAL_PROMPT=0", "PWD"});
}

void HostTools::use(const Settings& settings, const std::string& repository) {
  append(environment_, variables_for(settings));
  environment_ = with_changes(std::move(environment_), {"GIT_DIR=" + repository});
  directory_ = repository;
}

std::optional<std::string> HostTools::find(const std::string& program) const {
  std::optional<std::string> path =
      program.starts_with('/') ? program : find_program(program, search_path_);
  return path && !is_untrusted(resolve_path(*path), scope_) ? path : std::nullopt;
}

Program HostTools::program_for(Argv argv, const Argv& variables) const {
  const std::optional<std::string> path = find(argv.front());
  if (!path)
    fail("the host has no {}, outside the directories that a sandbox may write", argv.front());
  argv.front() = *path;
  return {.argv = std::move(argv),
          .environment = with_changes(environment_, variables),
          .directory = directory_,
          .has_private_arguments = true,
          .prepare = [] { prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0); }};
}

Child HostTools::start(Argv argv, const Argv& variables) const {
  Program program = program_for(std::move(argv), variables);
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  Fd errors = make_transcript();
  program.input = input.read;
  program.output = output.write;
  program.errors = errors;
  return {start_program(program), std::move(input.write), std::move(output.read),
          std::move(errors)};
}

std::string HostTools::run(Argv argv, std::string_view input, const Argv& variables) const {
  const std::string name(base_name(argv.front()));
  Program program = program_for(std::move(argv), variables);
  const Fd given = make_memory_file(input);
  const Fd errors = make_transcript();
  program.input = given;
  program.output = kCaptured;
  program.errors = errors;
  ProgramResult result = run_program(std::move(program), kMaxToolOutput);
  if (result.status != 0) fail_with_last_words(name, result.status, errors);
  return std::move(result.output);
}

ProgramResult HostTools::attempt(Argv argv, const Argv& variables) const {
  Program program = program_for(std::move(argv), variables);
  program.output = kCaptured;
  return run_program(std::move(program), kMaxToolOutput);
}

Argv variables_for(const Settings& settings) {
  Argv variables = {fmt::format("GIT_CONFIG_COUNT={}", settings.size())};
  for (size_t index = 0; index < settings.size(); ++index) {
    const protocol::GitSetting& each = settings[index];
    const bool is_flag = each.kind == protocol::GitSetting::Kind::flag;
    variables.push_back(fmt::format("GIT_CONFIG_KEY_{}={}", index, each.key));
    variables.push_back(
        fmt::format("GIT_CONFIG_VALUE_{}={}", index, is_flag ? "true" : each.value));
  }
  return variables;
}

}  // namespace cordon::gitproxy
