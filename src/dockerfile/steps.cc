// COPY, ADD and RUN.
#include <algorithm>
#include <array>

#include "base/path.h"
#include "base/text.h"
#include "dockerfile/ignore.h"
#include "dockerfile/mode.h"
#include "dockerfile/scope.h"
#include "policy/placeholder.h"

namespace cordon::dockerfile {
namespace {

constexpr const char* kScriptPath = "/.cordon-heredoc";
constexpr size_t kMaxMounts = 64;

std::string from_top(std::string_view path) { return normalize(fmt::format("/{}", path)); }

bool is_web_url(std::string_view source) {
  return source.starts_with("http://") || source.starts_with("https://");
}

bool is_git_url(std::string_view source) {
  return source.starts_with("git@") || source.starts_with("git://") ||
         source.starts_with("ssh://") ||
         (is_web_url(source) && source.substr(0, source.find_first_of("?#")).ends_with(".git"));
}

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const uint8_t byte = text[at] == '%' && at + 2 < text.size()
                             ? parse_number<uint8_t>(text.substr(at + 1, 2), 16).value_or(0)
                             : 0;
    plain += byte != 0 ? static_cast<char>(byte) : text[at];
    if (byte != 0) at += 2;
  }
  return plain;
}

UrlSource url_source(const std::string& url, const std::string& checksum) {
  std::string_view path = std::string_view(url).substr(0, url.find_first_of("?#"));
  path.remove_prefix(std::min(path.find('/', path.find("//") + 2), path.size()));
  const std::string name(base_name(from_top(percent_decoded(path))));
  UrlSource source{url, name.empty() ? "__unnamed__" : name};
  if (checksum.empty()) return source;
  source.sha256 = checksum.starts_with("sha256:") ? checksum.substr(checksum.find(':') + 1) : "";
  if (source.sha256.size() != 64 ||
      source.sha256.find_first_not_of("0123456789abcdef") != std::string::npos)
    fail("ADD --checksum={} is not supported; give sha256: and 64 digits", checksum);
  return source;
}

PathSource path_source(const std::string& written, bool keeps_parents) {
  PathSource source{from_top(written)};
  if (!keeps_parents) return source;
  const size_t pivot = written.find("/./");
  source.parents_below = from_top(written.substr(0, pivot == std::string::npos ? 0 : pivot));
  if (!is_within(source.pattern, *source.parents_below))
    fail("{} leads out of the directory before its /./", written);
  return source;
}

TextSource text_source(const Heredoc& heredoc, const Scope& scope) {
  TextSource source{std::string(base_name(from_top(heredoc.name))), heredoc.content()};
  if (source.name.empty()) fail("{} gives no name for a file", heredoc.marker);
  if (!heredoc.is_quoted) source.content = expand_document(source.content, scope.variables);
  scope.spend(source.content.size());
  return source;
}

// Splits the fields of --mount at commas that are not in double quotes.
std::vector<Option> mount_fields(std::string_view text) {
  Strings fields(1);
  bool is_quoted = false;
  for (const char letter : text) {
    if (letter == '"') {
      is_quoted = !is_quoted;
    } else if (letter == ',' && !is_quoted) {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
  }
  constexpr auto kAliases =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"src", "source"},
                                                                    {"dst", "target"},
                                                                    {"destination", "target"},
                                                                    {"readonly", "ro"},
                                                                    {"readwrite", "rw"}});
  std::vector<Option> options;
  for (const std::string& field : fields) {
    const size_t equals = field.find('=');
    Option& option = options.emplace_back(Option{lower_case(field.substr(0, equals))});
    for (const auto& [alias, name] : kAliases) {
      if (option.name == alias) option.name = name;
    }
    if (equals != std::string::npos) option.value = field.substr(equals + 1);
  }
  return options;
}

void take_mode_and_owner(Options& fields, Mount& mount) {
  const auto take = [&](const char* name, uint32_t& value, int base, uint32_t limit) {
    const std::optional<std::string> text = fields.take(name);
    if (text) value = parse_number<uint32_t>(*text, base).value_or(UINT32_MAX);
    if (value > limit) fail("a mount's {} cannot be {}", name, text.value_or(""));
  };
  take("mode", mount.mode, 8, 07777);
  take("uid", mount.uid, 10, UINT32_MAX - 1);
  take("gid", mount.gid, 10, UINT32_MAX - 1);
}

// The id npm-token names the secret NPM_TOKEN.
std::optional<std::string> secret_named(std::string id, const Scope& scope) {
  std::ranges::replace(id, '-', '_');
  for (const std::string& name : scope.options.secrets) {
    if (lower_case(name) == lower_case(id)) return name;
  }
  return std::nullopt;
}

void add_secret(Options& fields, const Scope& scope, Run& run) {
  const std::string target = fields.take("target").value_or("");
  const std::string id =
      fields.take("id").value_or(fields.take("source").value_or(std::string(base_name(target))));
  const std::string variable = fields.take("env").value_or("");
  const bool is_required = fields.take_switch("required").value_or(false);
  Mount unused;  // anyone may read a placeholder
  take_mode_and_owner(fields, unused);
  if (id.empty()) fail("a secret's mount needs an id");
  const std::optional<std::string> name = secret_named(id, scope);
  if (!name) {
    if (is_required) fail("the secret {0} is required; give it with --secret {0}@HOST", id);
    scope.notices.push_back(fmt::format("no --secret is named {}, so its mount is left out", id));
    return;
  }
  const std::string placeholder = policy::plain_placeholder(*name);
  if (!variable.empty()) run.environment.push_back(variable + "=" + placeholder);
  if (!variable.empty() && target.empty()) return;
  run.mounts.push_back(
      {.kind = Mount::Kind::text,
       .target = scope.absolute(target.empty() ? join("/run/secrets", base_name(id)) : target),
       .source = placeholder,
       .mode = 0444});
}

Mount directory_mount(const std::string& type, Options& fields, const Scope& scope) {
  const std::string target = fields.take("target").value_or("");
  if (target.empty()) fail("RUN --mount needs a target");
  Mount mount{.target = scope.absolute(target)};
  mount.is_writable =
      !fields.take_switch("ro").value_or(!fields.take_switch("rw").value_or(type != "bind"));
  if (type == "bind") {
    mount.source = from_top(fields.take("source").value_or(""));
    if (const std::string from = fields.take("from").value_or(""); !from.empty())
      mount.from = scope.stage_of(from);
  } else if (type == "cache") {
    mount.kind = Mount::Kind::cache;
    mount.source = fields.take("id").value_or(mount.target);
    take_mode_and_owner(fields, mount);
    const std::string sharing = lower_case(fields.take("sharing").value_or("shared"));
    if (sharing != "shared" && sharing != "private" && sharing != "locked")
      fail("a cache's sharing must be shared, private or locked");
  } else {
    mount.kind = Mount::Kind::tmpfs;
  }
  if (type != "bind" && !mount.is_writable) fail("a read-only {} mount is not supported", type);
  return mount;
}

void add_mount(std::string_view text, const Scope& scope, Run& run) {
  std::vector<Option> written = mount_fields(text);
  std::string type = "bind";
  for (Option& field : written) {
    if (field.value && field.name != "from") field.value = scope.expand(*field.value);
    if (field.name == "type") type = lower_case(field.value.value_or(""));
  }
  Options fields(std::move(written), fmt::format("RUN --mount=type={},", type));
  fields.take("type");
  if (type == "secret") {
    add_secret(fields, scope, run);
  } else if (type == "bind" || type == "cache" || type == "tmpfs") {
    run.mounts.push_back(directory_mount(type, fields, scope));
  } else {
    fail("RUN --mount=type={} is not supported", type);
  }
  fields.finish();
}

void check_mounts(const std::vector<Mount>& mounts) {
  if (mounts.size() > kMaxMounts) fail("a RUN can have at most {} mounts", kMaxMounts);
  for (auto mount = mounts.begin(); mount != mounts.end(); ++mount) {
    if (mount->target == "/" || is_within(mount->target, "/proc") ||
        is_within(mount->target, "/sys") || is_within(mount->target, "/dev"))
      fail("nothing can be mounted at {}", mount->target);
    for (auto earlier = mounts.begin(); earlier != mount; ++earlier) {
      if (earlier->target == mount->target) fail("two mounts have the target {}", mount->target);
      if (earlier->kind == Mount::Kind::cache && mount->kind == Mount::Kind::cache &&
          earlier->source == mount->source)
        fail("mounting the cache {} twice is not supported", mount->source);
    }
  }
}

// A here-document on its own is the script. One with a #! line is run as a program.
void set_command(const Instruction& instruction, const Scope& scope, Run& run) {
  const std::vector<Heredoc>& heredocs = instruction.heredocs;
  if (std::optional<Strings> words = parse_exec_form(instruction.arguments)) {
    if (words->empty()) fail("RUN needs a command");
    run.command = std::move(*words);
  } else if (heredocs.empty() || heredocs.front().marker != instruction.arguments) {
    run.command = scope.with_shell(with_heredocs(instruction.arguments, heredocs));
  } else if (const std::string script = heredocs.front().content(); !script.starts_with("#!")) {
    run.command = scope.with_shell(script);
  } else {
    run.mounts.push_back({.kind = Mount::Kind::text, .target = kScriptPath, .source = script});
    run.command = scope.with_shell(kScriptPath);
  }
}

}  // namespace

Copy interpret_copy(const Instruction& instruction, const Scope& scope) {
  const bool is_add = instruction.keyword == "ADD";
  Options options(instruction);
  Copy copy{.owner = scope.expand(options.take("chown").value_or("")),
            .mode = scope.expand(options.take("chmod").value_or(""))};
  if (!copy.mode.empty()) change_mode(0, copy.mode);
  for (const std::string& pattern : options.take_all("exclude")) {
    IgnoreRules().add(pattern);
    copy.excludes.push_back(pattern);
  }
  // BuildKit too makes an ordinary copy of --link with --chmod.
  copy.is_independent = options.take_switch("link").value_or(false) && copy.mode.empty();
  const bool keeps_parents = !is_add && options.take_switch("parents").value_or(false);
  const std::string from = is_add ? "" : options.take("from").value_or("");
  const std::string checksum = is_add ? scope.expand(options.take("checksum").value_or("")) : "";
  const std::optional<bool> unpacks = is_add ? options.take_switch("unpack") : false;
  copy.unpacks_paths = unpacks.value_or(true);
  copy.unpacks_urls = unpacks.value_or(false);
  options.finish();
  if (!from.empty()) copy.from = scope.stage_of(from);

  Strings words =
      parse_exec_form(instruction.arguments).value_or(split_fields(instruction.arguments));
  if (words.size() < 2 || words.back().starts_with("<<"))
    fail("{} needs a source and a destination", instruction.keyword);
  const std::string destination = scope.expand(words.back());
  words.pop_back();
  copy.destination = scope.absolute(destination);
  copy.is_into_directory = base_name(destination).empty() || base_name(destination) == ".";
  for (const std::string& word : words) {
    if (const auto heredoc = std::ranges::find(instruction.heredocs, word, &Heredoc::marker);
        heredoc != instruction.heredocs.end()) {
      copy.sources.emplace_back(text_source(*heredoc, scope));
      continue;
    }
    const std::string source = scope.expand(word);
    if (is_git_url(source))
      fail("{} of a git repository is not supported; clone it in a RUN", instruction.keyword);
    if (is_web_url(source) && !is_add) fail("COPY takes no URL; use ADD");
    if (!checksum.empty() && (words.size() > 1 || !is_web_url(source)))
      fail("ADD --checksum needs one URL as the source");
    copy.sources.push_back(is_web_url(source) ? Copy::Source(url_source(source, checksum))
                                              : path_source(source, keeps_parents));
  }
  return copy;
}

Run interpret_run(const Instruction& instruction, const Scope& scope) {
  Options options(instruction);
  Run run{.user = scope.settings.text("User", ""), .workdir = scope.absolute("")};
  for (const auto& [name, value] : scope.variables)
    run.environment.push_back(fmt::format("{}={}", name, value));
  for (const auto& [name, value] : scope.options.arguments) {
    if (is_proxy_argument(name) && !scope.variables.contains(name))
      run.proxy_variables.push_back(fmt::format("{}={}", name, value));
  }
  const std::string network = options.take("network").value_or("default");
  if (network != "default" && network != "none") fail("RUN --network={} is not supported", network);
  run.has_network = network == "default";
  if (const std::string security = options.take("security").value_or("sandbox");
      security != "sandbox")
    fail("RUN --security={} is not supported", security);
  for (const std::string& mount : options.take_all("mount")) add_mount(mount, scope, run);
  options.finish();
  set_command(instruction, scope, run);
  check_mounts(run.mounts);
  for (const Strings* texts : {&run.environment, &run.command}) {
    for (const std::string& text : *texts) scope.spend(sizeof(std::string) + text.size());
  }
  scope.spend(run.user.size());
  return run;
}

Strings origins_of(const Instruction& instruction) {
  Strings names;
  for (const Option& option : instruction.options) {
    const bool is_mount = instruction.keyword == "RUN" && option.name == "mount";
    if (!is_mount && instruction.keyword != "COPY") continue;
    for (const Option& field :
         is_mount ? mount_fields(option.value.value_or("")) : std::vector{option}) {
      if (field.name == "from" && !field.value.value_or("").empty()) names.push_back(*field.value);
    }
  }
  return names;
}

}  // namespace cordon::dockerfile
