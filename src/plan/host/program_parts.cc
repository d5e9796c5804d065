#include "plan/host/program_parts.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/codec.h"
#include "base/json.h"
#include "base/text.h"
#include "plan/host/answer_cache.h"
#include "plan/host/settings_syntax.h"
#include "protocol/agent_paths.h"
#include "sys/elf.h"
#include "sys/subprocess.h"
#include "sys/tree.h"

namespace cordon::plan {
namespace {

namespace agent_paths = protocol::agent;

constexpr std::string_view kNodeModules = "/node_modules/";

// A program may load these later, for an add-on that it unpacks. An image's would not fit the
// host's C library.
constexpr std::array kRuntimeLibraries = {"libdl.so.2",     "libgcc_s.so.1",   "libm.so.6",
                                          "libresolv.so.2", "libpthread.so.0", "librt.so.1",
                                          "libstdc++.so.6", "libutil.so.1"};

// A version manager finds its files by these.
constexpr std::array kManagerVariables = {"ASDF_DATA_DIR", "ASDF_DIR",       "MISE_DATA_DIR",
                                          "NODENV_ROOT",   "PYENV_ROOT",     "VOLTA_HOME",
                                          "XDG_DATA_HOME", "XDG_CONFIG_HOME"};

// Debian's and Fedora's Node read some of their built-in modules from files.
constexpr const char* kAskNode =
    "[process.execPath, ...process.config.target_defaults.defines"
    ".filter((each) => /^NODE_SHARED_BUILTIN_.*_PATH=/.test(each))"
    ".map((each) => each.split('=')[1])].join('\\n')";
// With -S, this runs no code from any site directory.
constexpr const char* kAskPython =
    "import json, os, site, sys\n"
    "print(json.dumps({'program': os.path.realpath('/proc/self/exe'),"
    " 'library': os.path.dirname(os.__file__), 'path': sys.path,"
    " 'sites': [site.getusersitepackages()] + site.getsitepackages()}))";

std::string under(std::string_view top, std::string_view host_path) {
  return fmt::format("{}{}", top, host_path);
}

bool is_planted(const ResolvedPath& path, const Place& place) {
  const auto is_in_reach = [&](const Link& link) { return !planted_in(link, place).empty(); };
  return is_in_reach({join(path.path, ".")}) || std::ranges::any_of(path.links, is_in_reach);
}

std::string own_search_path(const Place& place) {
  std::vector<std::string> directories;
  const std::string all = environment_value("PATH");
  for (const std::string_view each : split(all, ':')) {
    if (each.starts_with('/') && !is_planted(resolve_path(std::string(each)), place))
      directories.emplace_back(each);
  }
  return join_strings(directories, ":");
}

// A sandbox may have made a separate cache, before any plan knew of it.
std::string remembered(const Place& place, const std::string& question,
                       const std::vector<std::string>& files,
                       const std::function<std::optional<std::string>()>& ask) {
  const bool is_suspect = has_separate_cache(place) && is_untrusted(place.cache_directory, place);
  return (is_suspect ? ask() : cached_answer(place, question, files, ask)).value_or("");
}

// It runs in /, where no project's settings apply. The answer lasts until one of `files` changes.
std::string ask_program(const Argv& argv, const std::vector<std::string>& files,
                        const Place& place) {
  return remembered(place, shell_line(argv), files, [&]() -> std::optional<std::string> {
    Argv environment = {"PATH=" + own_search_path(place), "HOME=" + place.caller.home.path};
    for (const char* name : kManagerVariables) {
      if (const std::string value = environment_value(name); !value.empty())
        environment.push_back(fmt::format("{}={}", name, value));
    }
    const ProgramResult result =
        run_program({.argv = argv, .environment = environment, .output = kCaptured});
    if (result.status != 0) fail("{} {}", argv.front(), describe_status(result.status));
    return std::string(trim(result.output));
  });
}

// The program that a version manager's shim stands for, or else `path`.
std::string behind_shim(const std::string& path, const Place& place) {
  const ResolvedPath file = resolve_own(path, place);
  const std::string top(parent_of(parent_of(path)));
  std::string manager(base_name(file.path) == "volta-shim" ? "volta" : "");
  if (base_name(parent_of(path)) == "shims")
    manager = base_name(top).substr(base_name(top).starts_with('.') ? 1 : 0);
  if (manager.empty()) return path;
  std::string program = find_own_program(manager, place);
  if (program.empty())
    program = base_name(file.path) == manager ? file.path : top + "/bin/" + manager;
  const Argv argv = {program, "which", std::string(base_name(path))};
  resolve_own(program, place);
  // These choose the default version.
  const std::string& home = place.caller.home.path;
  return ask_program(argv,
                     {path, std::string(parent_of(path)), join(top, "version"),
                      join(top, "tools/user/platform.json"), join(home, ".tool-versions"),
                      join(settings_home(home), "mise/config.toml")},
                     place);
}

std::string head_of(const std::string& path) {
  std::string head(8192, '\0');
  head.resize(read_up_to(open_file(kCurrentDirectory, path, O_RDONLY), head).size());
  return head;
}

std::string without_quotes(std::string_view word) {
  std::string plain(word);
  std::erase_if(plain, [](char letter) { return letter == '"' || letter == '\''; });
  return plain;
}

// The script in node_modules that a wrapper runs, as pnpm writes them. Empty if there is none.
std::string wrapped_by(const std::string& path, std::string_view text) {
  constexpr std::string_view kOwnDirectory = "$basedir";
  const size_t end = text.rfind("\" \"$@\"");
  if (end == std::string_view::npos) return "";
  std::string target(text.substr(0, end));
  target.erase(0, target.rfind('"') + 1);
  if (target.starts_with(kOwnDirectory)) target.replace(0, kOwnDirectory.size(), parent_of(path));
  return target.starts_with('/') && target.find(kNodeModules) != std::string::npos ? target : "";
}

// The interpreter and its options. Empty if `text` is no script.
Argv interpreter_of(std::string_view text) {
  // pip and uv write this when the interpreter's path is long, or has a space.
  constexpr std::string_view kPythonPrefix = "#!/bin/sh\n'''exec' ";
  if (text.starts_with(kPythonPrefix)) {
    text.remove_prefix(kPythonPrefix.size());
    return {without_quotes(text.substr(0, text.find(" \"$0\"")))};
  }
  if (!text.starts_with("#!")) return {};
  Argv words;
  for (const std::string_view word : split(trim(text.substr(2, text.find('\n') - 2)), ' ')) {
    const bool is_for_env = words.empty() && (base_name(word) == "env" || word.starts_with('-'));
    if (!is_for_env) words.emplace_back(word);
  }
  return words;
}

bool is_shell(const Argv& interpreter) {
  return !interpreter.empty() &&
         (base_name(interpreter.front()) == "sh" || base_name(interpreter.front()) == "bash");
}

// The npm package that holds `path`, or the directory of a release that has NAME-package.json, as
// Codex's does. Empty if there is none.
std::string package_of(const std::string& path, const std::string& name) {
  if (const size_t at = path.rfind(kNodeModules); at != std::string::npos) {
    size_t end = path.find('/', at + kNodeModules.size());
    if (end != std::string::npos && path[at + kNodeModules.size()] == '@')
      end = path.find('/', end + 1);
    return end == std::string::npos ? "" : path.substr(0, end);
  }
  const std::string top(parent_of(parent_of(path)));
  return try_stat(kCurrentDirectory, join(top, name + "-package.json")) ? top : "";
}

std::optional<ElfHeaders> elf_at(FdRef directory, const std::string& path) {
  const Fd file = try_open(directory, path, O_RDONLY | O_NONBLOCK);
  return file ? read_elf_headers(file) : std::nullopt;
}

// The libraries that `loader` would load for `file`, by the names that it looks for. It runs none
// of their code.
std::map<std::string, std::string> libraries_of(const std::string& file,
                                                const std::string& loader) {
  const std::string listing = run_program({.argv = {loader, file},
                                           .environment = {"LD_TRACE_LOADED_OBJECTS=1"},
                                           .output = kCaptured})
                                  .output;
  std::map<std::string, std::string> found;
  for (const std::string_view line : split(listing, '\n')) {
    const size_t arrow = line.find(" => /");
    if (arrow == std::string_view::npos) continue;
    const std::string_view rest = line.substr(arrow + 4);
    found.emplace(base_name(trim(line.substr(0, arrow))), rest.substr(0, rest.rfind(" (")));
  }
  return found;
}

class PartCollector {
 public:
  explicit PartCollector(const Place& place) : place_(place) {}

  // Returns its path inside.
  std::string add_file(const std::string& path) {
    if (!is_within_any(path, directories_)) add(Kind::host, under(agent_paths::kRoot, path), path);
    return under(agent_paths::kRoot, path);
  }

  void add_directory(const std::string& path, const std::string& left_out = "") {
    const ResolvedPath directory = resolve_own(path, place_);
    if (exposure(directory.path, place_) || is_within(place_.workspace.path, directory.path))
      fail("{} holds more than a program", directory.path);
    for (const Link& link : directory.links) {
      if (is_within_any(link.path, directories_)) continue;
      add(Kind::link, under(agent_paths::kRoot, link.path),
          link.target.starts_with('/') ? under(agent_paths::kRoot, link.target) : link.target);
    }
    if (is_within_any(directory.path, directories_)) return;
    add_file(directory.path);
    directories_.insert(directory.path);
    find_native_code(directory.path, left_out);
  }

  // With the packages that it needs, wherever Node would find them.
  void add_package(const std::string& top) {
    std::set<std::string> seen = {top};
    for (std::vector<std::string> left = {top}; !left.empty();) {
      const std::string package = std::move(left.back());
      left.pop_back();
      add_directory(package);
      const Json manifest = Json::parse_or_null(
          try_read_file(kCurrentDirectory, join(package, "package.json")).value_or(""));
      for (const char* key : {"dependencies", "optionalDependencies", "peerDependencies"}) {
        for (const auto& [name, version] : members_of(manifest[key])) {
          const std::string path = find_dependency(package, name);
          if (path.empty()) continue;
          add_directory(path);
          if (std::string real = resolve_path(path).path; seen.insert(real).second)
            left.push_back(std::move(real));
        }
      }
    }
  }

  // Returns the path inside by which the interpreter finds its library and `sites`.
  std::string add_python(const std::string& name, const Json& python,
                         const std::vector<std::string>& sites) {
    const std::string library = resolve_path(python.text("library")).path;
    const bool has_own_sites = std::ranges::any_of(sites, [&](const std::string& site) {
      return is_within(resolve_path(site).path, library);
    });
    add_directory(python.text("library"), has_own_sites ? "" : "site-packages");
    for (const std::string& path : python.texts("path")) {
      if (resolve_path(path).is_directory()) add_directory(path);
    }
    std::string lines;
    for (const std::string& site : sites) {
      add_directory(site);
      lines += fmt::format("import site; site.addsitedir({})\n",
                           Json(under(agent_paths::kRoot, site)).dump());
    }
    const std::string top = join(agent_paths::kVirtualEnvironments, name);
    const std::string program = add_file(python.text("program"));
    add(Kind::text, join(top, "pyvenv.cfg"),
        fmt::format("home = {}\ninclude-system-site-packages = false\n", parent_of(program)));
    add(Kind::text, fmt::format("{}/lib/{}/site-packages/host.pth", top, base_name(library)),
        lines);
    add(Kind::link, join(top, "bin/python"), program);
    return join(top, "bin/python");
  }

  void add_data(const std::string& path) {
    add(Kind::host, under(agent_paths::kData, path), resolve_own(path, place_).path);
  }

  // `main` is the program that loads the add-ons. Returns all the parts.
  std::vector<ProgramPart> finish(const std::string& main) {
    programs_.insert(main);
    for (const std::string& program : programs_) {
      const std::optional<ElfHeaders> elf = elf_at(kCurrentDirectory, program);
      const std::string loader = elf ? elf->loader : "";
      if (base_name(loader).starts_with("ld-linux") && resolve_path(loader).exists()) {
        add_dynamic(program, loader, program == main ? add_ons_ : std::vector<std::string>());
      } else if (program == main && !loader.empty()) {
        fail("{} is not linked with the GNU C library", program);
      }
    }
    std::vector<ProgramPart> all;
    all.reserve(parts_.size());
    for (auto& [target, part] : parts_) all.push_back(std::move(part));
    return all;
  }

 private:
  using Kind = ProgramPart::Kind;

  void add(Kind kind, const std::string& target, std::string source = "") {
    parts_[target] = {kind, target, std::move(source)};
  }

  // A link out of all node_modules, as `npm link` makes, leads to somebody's project.
  static std::string find_dependency(const std::string& package, const std::string& name) {
    if (normalize("/" + name) != "/" + name || name.empty()) return "";
    for (std::string_view above = package; above != "/"; above = parent_of(above)) {
      const std::string path = fmt::format("{}{}{}", above, kNodeModules, name);
      const ResolvedPath found = resolve_path(path);
      if (found.is_directory())
        return found.path.find(kNodeModules) != std::string::npos ? path : "";
    }
    return "";
  }

  void find_native_code(const std::string& top, const std::string& left_out) {
    walk_tree(
        open_without_links(top, kOpenDirectory), [&](FdRef directory, const std::string& name,
                                                     const std::string& inner, const Stat& status) {
          if (inner == left_out && S_ISDIR(status.st_mode)) {
            add(Kind::empty, under(agent_paths::kRoot, join(top, inner)));
            return false;
          }
          if (!S_ISREG(status.st_mode)) return name != "__pycache__";
          if (name.ends_with(".node") || name.ends_with(".so")) {
            if (elf_at(directory, name)) add_ons_.push_back(join(top, inner));
          } else if ((status.st_mode & S_IXUSR) != 0 && name.find(".so.") == std::string::npos) {
            programs_.insert(join(top, inner));
          }
          return true;
        });
  }

  void add_dynamic(const std::string& program, const std::string& loader,
                   const std::vector<std::string>& add_ons) {
    resolve_own(loader, place_);
    std::map<std::string, std::string> libraries = libraries_of(program, loader);
    if (!libraries.contains("libc.so.6")) return;
    // An add-on finds the libraries of its own package by itself.
    for (const std::string& add_on : add_ons) {
      for (const auto& [name, path] : libraries_of(add_on, loader)) {
        if (!is_within_any(resolve_path(path).path, directories_)) libraries.emplace(name, path);
      }
    }
    for (const char* name : kRuntimeLibraries) {
      const std::string path = join(parent_of(libraries.at("libc.so.6")), name);
      if (resolve_path(path).exists()) libraries.emplace(name, path);
    }
    libraries[std::string(agent_paths::kLoaderName)] = loader;
    const std::string directory = under(agent_paths::kLibraries, program);
    for (const auto& [name, path] : libraries) {
      const std::string real = resolve_own(path, place_).path;
      const bool is_shown = is_within_any(real, directories_);
      const std::string target = under(is_shown ? agent_paths::kRoot : agent_paths::kReal, real);
      if (!is_shown) add(Kind::host, target, real);
      add(Kind::link, join(directory, name), target);
    }
    add(Kind::host, under(agent_paths::kReal, program), program);
    add(Kind::starter, under(agent_paths::kRoot, program));
  }

  const Place& place_;
  std::map<std::string, ProgramPart, PathOrder> parts_;
  std::set<std::string, PathOrder> directories_;
  std::set<std::string> programs_;  // and other executable files
  std::vector<std::string> add_ons_;
};

// What can be known about a program without a walk of its files.
struct Installation {
  std::string file;
  Argv interpreter;  // and its options; a shell is left for the image to provide
  std::vector<std::string> data;
  Json python;
  std::vector<std::string> sites;
};

void examine_python(const std::string& program, Installation& found, const Place& place) {
  found.python =
      Json::parse(ask_program({program, "-I", "-S", "-c", kAskPython}, {program}, place));
  found.interpreter.front() = resolve_own(found.python.text("program"), place).path;
  const std::string top(parent_of(parent_of(program)));
  const Json settings =
      parse_ini(try_read_file(kCurrentDirectory, join(top, "pyvenv.cfg")).value_or(""), "=");
  if (!settings.is_blank()) {
    found.sites.push_back(
        fmt::format("{}/lib/{}/site-packages", top, base_name(found.python.text("library"))));
  }
  if (settings.is_blank() || text_of(settings["include-system-site-packages"]) == "true")
    append(found.sites, found.python.texts("sites"));
  std::erase_if(found.sites, [](const auto& path) { return !resolve_path(path).is_directory(); });
}

void examine_node(const std::string& program, Installation& found, const Place& place) {
  const std::string answer = ask_program({program, "-p", kAskNode}, {program}, place);
  const std::vector<std::string_view> lines = split(answer, '\n');
  if (lines.empty()) fail("{} does not say where it is", program);
  found.interpreter.front() = resolve_own(std::string(lines.front()), place).path;
  for (const std::string_view path : std::span(lines).subspan(1)) {
    const std::string_view directory = parent_of(path);
    found.data.emplace_back(base_name(directory) == "dist" ? parent_of(directory) : directory);
  }
}

Installation examine(const std::string& path, const Place& place) {
  Installation found{resolve_own(behind_shim(path, place), place).path};
  std::string head = head_of(found.file);
  if (const std::string script = wrapped_by(found.file, head);
      is_shell(interpreter_of(head)) && !script.empty())
    head = head_of(found.file = resolve_own(script, place).path);
  found.interpreter = interpreter_of(head);
  if (found.interpreter.empty() || is_shell(found.interpreter)) return found;
  const std::string written = found.interpreter.front();
  const std::string_view kind = base_name(written);
  std::string program = written.starts_with('/') ? written : find_own_program(written, place);
  if (program.empty()) fail("its interpreter {} is not on your PATH", written);
  program = behind_shim(program, place);
  found.interpreter.front() = resolve_own(program, place).path;
  if (kind.starts_with("python")) {
    examine_python(program, found, place);
  } else if (kind == "node" || kind == "nodejs") {
    examine_node(program, found, place);
  } else if (kind != "bun" && kind != "deno") {
    fail("Cordon does not know what its interpreter {} needs", written);
  }
  return found;
}

ProgramParts collect_parts(const std::string& name, const Installation& found, const Place& place) {
  PartCollector collector(place);
  if (const std::string package = package_of(found.file, name); !package.empty())
    collector.add_package(package);
  for (const std::string& path : found.data) collector.add_data(path);
  Argv command = found.interpreter;
  std::string main = found.file;
  if (is_shell(command)) {
    command.front() = base_name(command.front());
  } else if (!found.python.is_null()) {
    main = std::exchange(command.front(), collector.add_python(name, found.python, found.sites));
    command.insert(command.begin() + 1, "-E");  // the image's PYTHONPATH is for the image's Python
  } else if (!command.empty()) {
    main = command.front();
    command.front() = collector.add_file(main);
  } else if (!elf_at(kCurrentDirectory, main)) {
    fail("{} is neither a script nor a program for this machine", main);
  }
  command.push_back(collector.add_file(found.file));
  return {command, collector.finish(main)};
}

}  // namespace

ResolvedPath resolve_own(const std::string& path, const Place& place) {
  ResolvedPath found = resolve_path(path.starts_with('/') ? path : "/" + path);
  if (!found.exists()) fail("{}: {}", path, describe_errno(found.error));
  if (is_planted(found, place)) fail("a sandbox or a repository may have written {}", path);
  return found;
}

std::string find_own_program(const std::string& name, const Place& place) {
  const std::string all = environment_value("PATH");
  for (const std::string_view directory : split(all, ':')) {
    const std::optional<std::string> path = find_program(name, std::string(directory));
    if (path && !is_planted(resolve_path(std::string(directory)), place) &&
        S_ISREG(resolve_path(*path).status.st_mode))
      return *path;
  }
  return "";
}

ProgramParts find_program_parts(const std::string& name, const std::string& path,
                                const Place& place) {
  const Installation found = examine(path, place);
  // An upgrade replaces one of these. A system library's changes the loader's cache.
  std::vector<std::string> files = {found.file, package_of(found.file, name), "/etc/ld.so.cache",
                                    "/proc/self/exe"};
  append(files, found.sites);
  if (!found.interpreter.empty()) files.push_back(found.interpreter.front());
  const std::string answer =
      remembered(place, fmt::format("the parts of {} at {}", name, found.file), files,
                 [&] { return encoded(collect_parts(name, found, place)); });
  return decoded<ProgramParts>(answer, "the cached parts of " + name);
}

}  // namespace cordon::plan
