#include "workspace/git/scratch.h"

#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <zlib.h>

#include <map>

#include "base/text.h"
#include "confine/filter.h"
#include "plan/host/git_settings.h"
#include "sys/debug_log.h"
#include "sys/landlock.h"
#include "sys/resolve.h"
#include "sys/tree.h"
#include "workspace/copy.h"

namespace cordon::workspace {
namespace {

// The copies of the sandbox's objects.
constexpr const char* kQuarantine = "quarantine";
constexpr size_t kMaxGitOutput = 1 << 30;
// These end a git that a crafted object keeps busy.
constexpr rlimit kGitCpuSeconds = {300, 300};
constexpr rlimit kGitDataBytes = {rlim_t{8} << 30, rlim_t{8} << 30};

std::string trusted_search_path(const GitPlace& place) {
  std::vector<std::string> directories;
  const std::string own = environment_value("PATH") + ":/usr/bin:/bin";
  for (const std::string_view directory : split(own, ':')) {
    if (!directory.starts_with('/')) continue;
    const std::string real = resolve_path(std::string(directory)).path;
    if (!is_within(directory, place.workspace) && !is_within(real, place.workspace) &&
        !is_within(real, place.state_path))
      directories.emplace_back(directory);
  }
  return join_strings(directories, ":");
}

// A program may be installed under a prefix of its own, with its libraries.
void add_installation(const std::string& program, std::vector<std::string>& readable) {
  const std::string real = resolve_path(program).path;
  readable.push_back(real);
  for (const char* name : {"bin", "lib", "lib64", "libexec"})
    readable.push_back(join(parent_of(parent_of(real)), name));
}

// Those that killed commands have left have no lock.
void remove_abandoned(FdRef all) {
  constexpr int64_t kMinute = 60'000'000'000;
  for (const DirectoryEntry& entry : list_directory(all)) {
    const Fd each = try_open(all, entry.name, kOpenDirectory);
    if (each && nanoseconds(stat_of(each).st_ctim) < wall_clock_now() - kMinute &&
        flock(each.get(), LOCK_EX | LOCK_NB) == 0)
      remove_tree(all, entry.name);
  }
}

}  // namespace

GitFormat git_format_of(TreeReader& host, const std::string& common_directory) {
  constexpr size_t kMaxConfigBytes = 16 << 20;
  GitFormat format;
  for (const plan::GitConfigEntry& entry : plan::parse_git_config(
           host.read(join(common_directory, "config"), kMaxConfigBytes).value_or(""))) {
    if (entry.section != "extensions") continue;
    if (entry.key == "objectformat" && entry.value == "sha256") format.hash_bytes = kSha256Bytes;
    if (entry.key == "refstorage") format.is_reftable = entry.value == "reftable";
  }
  return format;
}

ScratchRepository::ScratchRepository(const GitPlace& place, GitFormat format)
    : format_(format),
      search_path_(trusted_search_path(place)),
      git_(find_program("git", search_path_).value_or("")),
      path_(join(place.state_path, "scratch/" + random_hex(8))),
      readable_{"/usr",       "/bin",       "/lib",        "/lib64", "/etc/ld.so.cache",
                "/nix/store", "/gnu/store", "/dev/urandom"} {
  if (git_.empty()) throw GitFailure("git is not installed");
  add_installation(git_, readable_);
  try {
    make_directories(path_, S_IRWXU);
    directory_ = open_file(kCurrentDirectory, path_, kOpenDirectory);
    check(flock(directory_.get(), LOCK_SH), "lock {}", path_);
    remove_abandoned(open_file(directory_, "..", kOpenDirectory));
    for (const char* name : {"refs", "work", kQuarantine})
      make_directory(directory_, name, S_IRWXU);
    put("HEAD", format.is_reftable ? "ref: refs/heads/.invalid\n" : "ref: refs/heads/unborn\n");
    put("objects/info/alternates", join(path_, kQuarantine) + "\n");
    put("config", fmt::format("[core]\nrepositoryformatversion = 1\nfsync = none\n"
                              "logAllRefUpdates = true\nsafecrlf = false\n"
                              "[merge]\ndirectoryRenames = false\n"
                              "[user]\nname = Cordon\nemail = cordon@localhost\n"
                              "[extensions]\nobjectformat = {}\n{}",
                              format.hash_bytes == kSha1Bytes ? "sha1" : "sha256",
                              format.is_reftable ? "refstorage = reftable\n" : ""));
  } catch (const Error& error) {
    remove_tree(kCurrentDirectory, path_);
    throw GitFailure(error.what(), error.code());
  }
}

ScratchRepository::~ScratchRepository() {
  try {
    remove_tree(kCurrentDirectory, path_);
  } catch (const std::exception& error) {
    debug("{}", error.what());
  }
}

void ScratchRepository::borrow(const std::string& common_directory) {
  constexpr size_t kMaxAlternates = 64;
  const size_t first = readable_.size();
  readable_.push_back(join(common_directory, "objects"));
  put("objects/info/alternates",
      read("objects/info/alternates") + plan::quote_git_value(readable_.back()) + "\n");
  for (size_t next = first; next < readable_.size() && next < first + kMaxAlternates; ++next) {
    const std::string store = readable_[next];
    const std::string list =
        try_read_file(kCurrentDirectory, join(store, "info/alternates")).value_or("");
    for (const std::string_view line : split(list, '\n'))
      readable_.push_back(line.starts_with('/') ? std::string(line) : join(store, line));
  }
  put("shallow", try_read_file(kCurrentDirectory, join(common_directory, "shallow")).value_or(""));
}

void ScratchRepository::add_objects(std::span<const Change> changes, TreeReader& staged,
                                    const std::string& common_directory) {
  const std::string objects = join(common_directory, "objects");
  for (const Change& change : changes) {
    if (change.git != GitRole::object || !change.after.is_file() ||
        !is_within(change.path, objects))
      continue;
    const std::string path = join(kQuarantine, relative_to(change.path, objects));
    change.content ? put(path, *change.content) : copy(staged, change.path, path);
  }
  constexpr size_t kMaxShallowBytes = 16 << 20;
  const std::string own =
      staged.read(join(common_directory, "shallow"), kMaxShallowBytes).value_or("");
  put("shallow", read("shallow") + own);
}

void ScratchRepository::put(const std::string& path, std::string_view content) const {
  make_directories(join(path_, parent_of(path)), S_IRWXU);
  remove_file(directory_, path);
  write_all(open_beneath(directory_, path, O_WRONLY | O_CREAT | O_EXCL, 0600), content, path);
}

void ScratchRepository::copy(TreeReader& from, const std::string& source,
                             const std::string& path) const {
  const std::optional<Stat> status = from.stat(source);
  // Git follows symlinks among its own files.
  const bool is_in_work_tree = is_within(path, "work");
  if (!status || (!S_ISREG(status->st_mode) && (!S_ISLNK(status->st_mode) || !is_in_work_tree)))
    return;
  make_directories(join(path_, parent_of(path)), S_IRWXU);
  remove_file(directory_, path);
  copy_leaf(from.layer_of(source).directory(parent_of(source)), std::string(base_name(source)),
            *status, open_beneath(directory_, parent_of(path), O_PATH),
            std::string(base_name(path)),
            {(status->st_mode & (S_IFMT | S_IXUSR)) | S_IRUSR | S_IWUSR,
             {0, UTIME_OMIT},
             owner_of(stat_of(directory_))});
}

std::string ScratchRepository::read(const std::string& path) const {
  return TreeReader(directory_).read(path, kMaxGitOutput).value_or("");
}

void ScratchRepository::enable_lfs() {
  const std::optional<std::string> program = find_program("git-lfs", search_path_);
  if (!program) return;
  add_installation(*program, readable_);
  put("config",
      read("config") + "[filter \"lfs\"]\nclean = git-lfs clean -- %f\nrequired = true\n");
}

void ScratchRepository::confine() const {
  check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "confine git");
  prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  setrlimit(RLIMIT_CPU, &kGitCpuSeconds);
  setrlimit(RLIMIT_DATA, &kGitDataBytes);
  if (const int abi = landlock_abi(); abi >= kLandlockFilesAbi) {
    Ruleset rules(abi, true);
    for (const std::string& path : readable_) {
      if (const Fd each = try_open(kCurrentDirectory, path, O_PATH))
        rules.allow(each, S_ISDIR(stat_of(each).st_mode), Access::read, path);
    }
    rules.allow(open_file(kCurrentDirectory, "/dev/null", O_PATH), false, Access::device, "null");
    rules.allow(open_file(kCurrentDirectory, path_, O_PATH), true, Access::write, path_);
    rules.enforce();
  }
  confine::load_filters({}, false, true);
}

ScratchRepository::Result ScratchRepository::attempt(const Argv& arguments,
                                                     std::string_view input) const {
  const Fd source = make_memory_file(input);
  const Fd errors = make_memory_file();
  Argv argv = {git_};
  append(argv, arguments);
  ProgramResult result = run_program(
      {.argv = std::move(argv),
       .environment = {"GIT_DIR=" + path_, "GIT_WORK_TREE=" + join(path_, "work"),
                       "PATH=" + search_path_, "TMPDIR=" + path_, "GIT_CONFIG_NOSYSTEM=1",
                       "GIT_ATTR_NOSYSTEM=1", "GIT_NO_REPLACE_OBJECTS=1"},
       .directory = join(path_, "work"),
       .input = source,
       .output = kCaptured,
       .errors = errors,
       .has_private_arguments = arguments.front() == "config",
       .prepare = [this] { confine(); }},
      kMaxGitOutput);
  lseek(errors.get(), 0, SEEK_SET);
  Result done{WIFEXITED(result.status) ? WEXITSTATUS(result.status) : -1, std::move(result.output),
              read_all(errors)};
  if (done.status != 0) debug_output_of("git", done.errors);
  return done;
}

std::string ScratchRepository::run(const Argv& arguments, std::string_view input) const {
  Result result = attempt(arguments, input);
  if (result.status == 0) return std::move(result.output);
  throw GitFailure(fmt::format("git {} failed: {}", arguments.front(),
                               error_line(result.errors.empty() ? result.output : result.errors)));
}

std::string ScratchRepository::ask(const Argv& arguments, std::string_view input) const {
  return std::string(trim(run(arguments, input)));
}

// Each answer is "ID TYPE SIZE\nCONTENT\n", or "ID missing\n".
std::vector<std::optional<std::string>> ScratchRepository::read_objects(
    std::span<const std::string> ids) const {
  std::vector<std::optional<std::string>> objects;
  if (ids.empty()) return objects;
  const std::string output =
      run({"cat-file", "--batch"}, join_strings({ids.begin(), ids.end()}, "\n") + "\n");
  for (std::string_view rest = output; objects.size() < ids.size();) {
    const std::string_view header = rest.substr(0, rest.find('\n'));
    const auto size = parse_number<size_t>(header.substr(header.rfind(' ') + 1));
    if (header.size() + (size ? *size + 1 : 0) >= rest.size())
      throw GitFailure("git cat-file ended early");
    rest.remove_prefix(header.size() + 1);
    objects.push_back(size ? std::optional<std::string>(rest.substr(0, *size)) : std::nullopt);
    rest.remove_prefix(size ? *size + 1 : 0);
  }
  return objects;
}

// This saves a process for each of the commits that a merge needs.
std::string ScratchRepository::write_commit(std::string_view body) const {
  const std::string raw = fmt::format("commit {}{}{}", body.size(), '\0', body);
  std::string id = to_hex(Digest(format_.hash_bytes).add(raw).finish());
  uLongf size = compressBound(raw.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size,
               reinterpret_cast<const Bytef*>(raw.data()), raw.size()) != Z_OK)
    throw std::bad_alloc();
  put(fmt::format("objects/{}/{}", id.substr(0, 2), id.substr(2)),
      std::string_view(packed).substr(0, size));
  return id;
}

void ScratchRepository::add_new_objects(const std::set<std::string>& ids, TreeReader& host,
                                        const std::string& common_directory,
                                        std::vector<Change>& changes) const {
  // The modes reflect the repository's sharing settings.
  const Stamp directory_stamp = host.stamp(join(common_directory, "objects"));
  std::map<std::string, Change, PathOrder> found;
  const auto visit = [&](FdRef, const std::string&, const std::string& path, const Stat& status) {
    const bool is_store = is_within(path, "objects") || is_within(path, "lfs/objects");
    if ((!is_store && path != "lfs") || path == "objects/info") return false;
    const std::string target = join(common_directory, path);
    const bool is_wanted =
        is_within(path, "lfs") ||
        ids.contains(std::string(base_name(parent_of(path))).append(base_name(path)));
    if (!S_ISREG(status.st_mode) || !is_wanted || host.stat(target)) return true;
    found[target] = {
        .path = target,
        .after = {S_IFREG | (directory_stamp.mode & 0444), static_cast<uint64_t>(status.st_size)},
        .git = GitRole::object,
        .content = read(path)};
    for (auto above = parent_of(target); !host.stat(above); above = parent_of(above)) {
      found.try_emplace(
          std::string(above),
          Change{.path = std::string(above), .after = directory_stamp, .git = GitRole::object});
    }
    return true;
  };
  walk_tree(directory_, visit);
  for (auto& [path, change] : found) changes.push_back(std::move(change));
}

}  // namespace cordon::workspace
