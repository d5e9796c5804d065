#include "ops/template/interpreter.h"

#include <algorithm>

#include "base/text.h"
#include "dockerfile/mode.h"
#include "ops/images.h"
#include "plan/served_user.h"
#include "sys/tree.h"

namespace cordon::ops {
namespace {

constexpr const char* kSystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
constexpr const char* kPathScript = "/etc/profile.d/00-template-path.sh";
constexpr size_t kMaxEnvironmentBytes = 256 << 10;

bool can_name_account(std::string_view name) {
  return !name.empty() && name.size() <= 32 && name.find_first_of("0123456789-.") != 0 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos;
}

std::string with_line(std::string_view table, const std::string& line) {
  return fmt::format("{}{}{}\n", trim(table), trim(table).empty() ? "" : "\n", line);
}

// The SDK has matched the wildcards, so the archive holds only the matches. What is copied is the
// directory before the first wildcard, or else the very path.
std::string path_before_wildcards(std::string_view source) {
  const size_t wildcard = source.find_first_of("*?[{");
  if (wildcard != std::string_view::npos)
    source = source.substr(0, source.rfind('/', wildcard) + 1);
  return normalize(fmt::format("/{}", source));
}

std::vector<std::string> as_environment(const dockerfile::Variables& variables) {
  std::vector<std::string> all;
  for (const auto& [name, value] : variables) all.push_back(fmt::format("{}={}", name, value));
  return all;
}

}  // namespace

TemplateInterpreter::TemplateInterpreter(const BuildRequest& request,
                                         const image::ImageStore::Draft& draft, BuildCache& cache,
                                         Uploads uploads, const image::StoredImage& base)
    : request_(request),
      draft_(draft),
      cache_(cache),
      uploads_(std::move(uploads)),
      runner_(request, draft, cache, nullptr, sources_),
      variables_{{"PATH", kSystemPath}} {
  const Json settings = base.configuration()["config"];
  user_ = settings.text("User", "");
  workdir_ = settings.text("WorkingDir", "");
  for (const image::Layer& layer : base.layers) layers_.push_back(cache_.add(layer));
  for (const std::string& each : settings.texts("Env")) {
    if (const size_t equals = each.find('='); equals != std::string::npos)
      variables_[each.substr(0, equals)] = each.substr(equals + 1);
  }
}

void TemplateInterpreter::apply(decltype(dockerfile::Step::action) action) {
  LayerIds layers = layers_;
  runner_.perform({.action = std::move(action)}, layers, [this] { has_worked_ = true; });
  layers_ = std::move(layers);
}

std::optional<Account> TemplateInterpreter::find_account(const std::string& user) const {
  const image::Stack stack = files();
  return find_user(user, stack.read("etc/passwd").value_or(""),
                   stack.read("etc/group").value_or(""));
}

std::string TemplateInterpreter::directory_for(const std::string& user) const {
  if (!workdir_.empty()) return workdir_;
  return normalize("/" + find_account(user).value_or(Account()).home);
}

// As in the shell's double quotes, but a backslash is an ordinary character.
std::string TemplateInterpreter::expand(std::string_view text) const {
  dockerfile::Variables known = variables_;
  known.try_emplace("HOME", find_account(user_).value_or(Account()).home);
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '\\' ? 2 : 1, letter);
  return dockerfile::expand_document(escaped, known);
}

void TemplateInterpreter::write_file(const std::string& path, std::string content) {
  apply(dockerfile::Copy{
      .sources = {dockerfile::TextSource{std::string(base_name(path)), std::move(content)}},
      .destination = path});
}

// No program runs for this, as many images lack useradd.
void TemplateInterpreter::add_account(const std::string& name) {
  const std::string users = files().read("etc/passwd").value_or("root:x:0:0::/root:/bin/sh");
  const std::string groups = files().read("etc/group").value_or("root:x:0:");
  const plan::AccountLines lines =
      plan::served_account(users, groups, files().find("bin/bash") ? "/bin/bash" : "/bin/sh", name);
  if (!lines.group.empty()) write_file("/etc/group", with_line(groups, lines.group));
  write_file("/etc/passwd", with_line(users, lines.user));
  const std::string home(account_field(lines.user, 5));
  if (files().find(home)) return;
  apply(dockerfile::MakeDirectory{"/home"});
  if (const auto skeleton = files().find("etc/skel"); skeleton && skeleton->type() == S_IFDIR) {
    sources_ = {{"the image", layers_}};
    apply(dockerfile::Copy{.sources = {dockerfile::PathSource{"/etc/skel"}},
                           .from = 0,
                           .destination = home,
                           .owner = name});
  }
  apply(dockerfile::MakeDirectory{home, name});
}

// The SDKs run each command in a login shell, and the /etc/profile of Debian and others resets
// PATH.
void TemplateInterpreter::keep_path_in_login_shells() {
  const std::vector<std::string_view> usual = split(kSystemPath, ':');
  std::vector<std::string> added;
  for (const std::string_view directory : split(variables_["PATH"], ':')) {
    if (std::ranges::count(usual, directory) == 0) added.emplace(added.begin(), directory);
  }
  const std::string script = fmt::format(
      "for directory in {}; do\n"
      "  case :$PATH: in *:\"$directory\":*) ;; *) PATH=$directory:$PATH ;; esac\n"
      "done\n"
      "unset directory\n",
      shell_line(added));
  const std::optional<std::string> present = files().read(kPathScript);
  if ((present || !added.empty()) && present != script) write_file(kPathScript, script);
}

void TemplateInterpreter::run_as_root(std::vector<std::string> command) {
  apply(dockerfile::Run{.command = std::move(command),
                        .environment = {fmt::format("PATH={}", kSystemPath)},
                        .workdir = "/",
                        .has_network = false});
}

void TemplateInterpreter::adopt_image() {
  workdir_.clear();
  set_user(plan::kServedUser);
  keep_path_in_login_shells();
}

bool TemplateInterpreter::perform(const protocol::TemplateStep& step) {
  if (step.skips_cache) cache_.stop_reading();
  has_worked_ = false;
  const size_t count_before = layers_.size();
  const Arguments& arguments = step.arguments;
  if (step.type == "RUN") {
    run(arguments);
  } else if (step.type == "COPY") {
    copy(step);
  } else if (step.type == "ENV") {
    set_variables(arguments);
  } else if (step.type == "USER") {
    set_user(arguments.at(0));
  } else if (step.type == "WORKDIR") {
    set_workdir(expand(arguments.at(0)));
  } else {
    fail("there is no step {}", step.type);
  }
  return !has_worked_ && layers_.size() > count_before;
}

// The arguments are the command, and perhaps its user. Programs that use the SDKs look for the
// wording of these errors.
void TemplateInterpreter::run(const Arguments& arguments) {
  const std::string& line = arguments.at(0);
  const std::string user = arguments.size() > 1 && !arguments[1].empty() ? arguments[1] : user_;
  try {
    if (!find_account(user))
      fail("command failed: unauthenticated: invalid username: '{}'; setUser adds an account",
           user);
    const policy::CommandRules& rules = request_.policy.commands;
    for (const auto* patterns : {&rules.deny, &rules.ask}) {
      if (const std::optional<std::string> pattern = policy::match_command(*patterns, line))
        fail("the server's rule for commands that start with '{}' forbids it", *pattern);
    }
    apply(dockerfile::Run{
        .command = {files().find("bin/bash") ? "/bin/bash" : "/bin/sh", "-l", "-c", line},
        .environment = as_environment(variables_),
        .user = user,
        .workdir = directory_for(user)});
  } catch (const Error& error) {
    throw Error(fmt::format("failed to run command '{}': {}", line, error.what()), error.code());
  }
}

// The arguments are the source and the destination, and perhaps an owner and a mode. The archive
// becomes a layer of its own, so its names and symlinks never reach the host's files.
void TemplateInterpreter::copy(const protocol::TemplateStep& step) {
  Arguments arguments = step.arguments;
  arguments.resize(4);
  const std::string source = path_before_wildcards(arguments[0]);
  const std::string written = expand(arguments[1]);
  dockerfile::Copy copy{
      .sources = {dockerfile::PathSource{source}},
      .from = 0,
      .destination =
          normalize(written.starts_with('/') ? written : join(directory_for(user_), written)),
      .is_into_directory = base_name(written).empty() || base_name(written) == ".",
      .owner = arguments[2].empty() ? user_ : arguments[2],
      .mode = arguments[3]};
  if (!copy.mode.empty()) dockerfile::change_mode(0, copy.mode);

  const Fd archive = try_open_beneath(
      open_file(kCurrentDirectory, uploads_.directory, kOpenDirectory), step.upload, O_RDONLY);
  if (!archive) fail("the files for {} have not been uploaded", arguments[0]);
  const std::optional<image::Layer> unpacked =
      unpack_to_layer(archive, draft_, uploads_.max_unpacked);
  if (!unpacked) fail("the upload for {} is no tar archive", arguments[0]);
  const image::Stack uploaded({*unpacked});
  const std::optional<image::StackEntry> entry = uploaded.find(source, image::FollowLast::no);
  if (entry && entry->type() == S_IFLNK) {
    // A Dockerfile's COPY would follow it, but the archive lacks its target.
    const std::optional<image::StackEntry> present = files().find(copy.destination);
    const bool is_into = copy.is_into_directory || (present && present->type() == S_IFDIR);
    const std::string path = is_into ? join(copy.destination, base_name(source)) : copy.destination;
    apply(dockerfile::MakeDirectory{std::string(parent_of(path)), copy.owner});
    run_as_root({"ln", "-sfn", "--", uploaded.link_target(*entry), path});
  } else {
    sources_ = {{"the upload", {cache_.add(*unpacked)}}};
    apply(std::move(copy));
  }
  remove_tree(kCurrentDirectory, unpacked->directory);
}

// The arguments are names and values in turn.
void TemplateInterpreter::set_variables(const Arguments& arguments) {
  dockerfile::Variables changed = variables_;
  for (size_t at = 0; at + 1 < arguments.size(); at += 2) {
    const std::string& name = arguments[at];
    if (name.empty() || name.find('=') != std::string::npos)
      fail("'{}' cannot be a variable's name", name);
    changed[name] = expand(arguments[at + 1]);
    if (join_strings(as_environment(changed), " ").size() > kMaxEnvironmentBytes)
      fail("the variables take more than 256 KiB");
  }
  variables_ = std::move(changed);
  keep_path_in_login_shells();
}

void TemplateInterpreter::set_user(const std::string& user) {
  if (!find_account(user)) {
    if (!can_name_account(user)) fail("'{}' cannot be the name of a new account", user);
    add_account(user);
  }
  user_ = user;
}

void TemplateInterpreter::set_workdir(const std::string& path) {
  workdir_ = normalize("/" + (path.starts_with('/') ? path : join(workdir_, path)));
  apply(dockerfile::MakeDirectory{workdir_, user_});
}

// A Dockerfile's steps run as root, and the user must still be able to change what they have put in
// the home.
void TemplateInterpreter::finish() {
  const std::optional<Account> account = find_account(plan::kServedUser);
  const image::Stack stack = files();
  const std::optional<image::StackEntry> home = stack.find(plan::kServedHome);
  if (!account || !home || home->type() != S_IFDIR) return;
  bool is_all_theirs = stack.attributes(*home).owner.uid == account->uid;
  stack.walk(home->path, [&](const image::StackEntry& entry, FdRef /*holder*/) {
    is_all_theirs = is_all_theirs && stack.attributes(entry).owner.uid == account->uid;
    return is_all_theirs;
  });
  if (!is_all_theirs)
    run_as_root(
        {"chown", "-hR", fmt::format("{}:{}", account->uid, account->gid), "/" + home->path});
}

image::ImageRecord TemplateInterpreter::record(const std::string& build) const {
  Json configuration = image::blank_configuration();
  configuration.set("config", {{"User", user_},
                               {"WorkingDir", workdir_},
                               {"Env", as_environment(variables_)},
                               {"Labels", Fields{{"cordon.template.build", build}}}});
  return image::make_record(cache_.layers(layers_), configuration);
}

}  // namespace cordon::ops
