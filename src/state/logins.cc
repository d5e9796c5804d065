#include "state/logins.h"

#include <sys/file.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/document.h"
#include "sys/debug_log.h"
#include "sys/tree.h"

namespace cordon::state {
namespace {

using namespace std::chrono_literals;

constexpr const char* kLoginKeyFile = "key";
constexpr const char* kLoginInUseFile = "in-use";
constexpr const char* kLoginIsStaleFile = "login-is-stale";  // in a sandbox's directory
constexpr size_t kMaxLoginBytes = 1 << 20;
constexpr size_t kMaxKeyedFileBytes = 64 << 20;

Fd open_login_store(const plan::Plan& plan) {
  const std::string& name = plan.home_contents.login;
  // No sandbox's name starts with a dot, so no login has this one.
  const std::string path =
      join(join(plan.state_directory, plan::kLogins), name.empty() ? ".unnamed" : name);
  if (Fd store = try_open(kCurrentDirectory, path, kOpenDirectory)) return store;
  make_directories(path, S_IRWXU);
  return open_file(kCurrentDirectory, path, kOpenDirectory);
}

// A lock on an open file, for a scope.
class FileLock {
 public:
  FileLock(FdRef file, int operation)
      : file_(file), is_held_(retry([&] { return flock(file.get(), operation); }) == 0) {}
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { flock(file_.get(), LOCK_UN); }
  explicit operator bool() const { return is_held_; }

 private:
  FdRef file_;
  bool is_held_;
};

std::string stored_name(const policy::HomeFile& file) {
  std::string name = "%" + file.path;
  std::ranges::replace(name, '/', '%');
  return name;
}

// The login's part of a file. Returns nullopt for a file that is being written, or is malformed.
std::optional<std::string> login_part(const policy::HomeFile& file, const std::string& text) {
  const std::optional<policy::DocumentSyntax> syntax = policy::syntax_of_document(file.path);
  if (!syntax || (syntax == policy::DocumentSyntax::yaml && file.keys.empty()))
    return text.empty() ? std::nullopt : std::optional(text);
  const std::optional<Json> document = policy::parse_document(*syntax, text);
  if (!document) return std::nullopt;
  if (file.keys.empty()) return text;
  const Json part = policy::select_keys(*document, file.keys, "");
  std::string json = part.is_blank() ? "" : part.dump();
  return json.size() <= kMaxLoginBytes ? std::optional(std::move(json)) : std::nullopt;
}

// An empty `content` stands for no login.
void put_login(const PrivateHome& home, const policy::HomeFile& file, const std::string& content) {
  if (file.keys.empty())
    return content.empty() ? home.remove(file.path) : home.write(file.path, content, 0600);
  const policy::DocumentSyntax syntax = policy::syntax_of_document(file.path).value();
  Json document =
      policy::parse_document(syntax, home.read(file.path, kMaxKeyedFileBytes).value_or(""))
          .value_or(Json::Object());
  const Json before = document;
  policy::apply_changes(policy::select_keys(before, file.keys, ""), Json::parse_or_null(content),
                        document);
  if (document == before) return;
  if (document.is_blank()) return home.remove(file.path);
  home.write(file.path, policy::format_document(syntax, document), 0600);
}

std::string list_of(const std::vector<policy::HomeFile>& files) {
  std::string list;
  for (const policy::HomeFile& file : files) {
    list += fmt::format("~/{}{}{}\n", file.path, file.keys.empty() ? "" : ":",
                        join_strings(file.keys, ","));
  }
  return list;
}

}  // namespace

std::string login_key(const plan::Plan& plan) {
  const Fd store = open_login_store(plan);
  const FileLock lock(store, LOCK_EX);
  if (std::optional<std::string> key = try_read_file(store, kLoginKeyFile)) return *key;
  std::string key = random_hex(32);
  replace_file_durably(store, kLoginKeyFile, key);
  return key;
}

bool remove_login(FdRef state_directory, const std::string& name) {
  const Fd all = try_open(state_directory, plan::kLogins, kOpenDirectory);
  if (!all || !try_stat(all, name)) return false;
  const Fd in_use = open_file(all, join(name, kLoginInUseFile), O_RDWR | O_CREAT, 0600);
  if (flock(in_use.get(), LOCK_EX | LOCK_NB) < 0)
    fail("a running sandbox has the login {}; stop it first", name);
  remove_tree(all, name);
  return true;
}

Fd distrust_login_files(FdRef sandbox) {
  Fd list = try_open(sandbox, kLoginFilesList, O_RDONLY);
  if (!list) return list;
  lock_exclusively(list, "the sandbox's login");
  overwrite_file(sandbox, kLoginIsStaleFile, "");
  return list;
}

SharedLogin::SharedLogin(const plan::Plan& plan, FdRef sandbox, const Seal& seal,
                         workspace::Notify notify)
    : name_(plan.home_contents.login),
      has_shared_home_(!plan.shared_home.empty()),
      sandbox_(sandbox),
      notify_(std::move(notify)),
      old_home_(join(join(plan.state_directory, plan::kSharedHomes), name_)) {
  const std::vector<policy::HomeFile>& wanted = plan.home_contents.login_files;
  const std::string listed = try_read_file(sandbox, kLoginFilesList).value_or("");
  if (listed.empty() && wanted.empty()) return;
  home_.emplace(plan);
  // A killed run, a fork or a rollback may have left any login that the sandbox has ever had.
  std::string list = listed;
  for (const std::string_view line : split(listed, '\n')) {
    const policy::HomeFile file = policy::parse_home_file(line);
    if (!has_shared_home_ && std::ranges::count(wanted, file.path, &policy::HomeFile::path) == 0)
      put_login(*home_, file, "");
  }
  if (wanted.empty()) return;
  remove_file(sandbox, kLoginIsStaleFile);
  if (list.find(list_of(wanted)) == std::string::npos) list += list_of(wanted);
  if (list != listed) replace_file(sandbox, kLoginFilesList, list);
  list_ = open_file(sandbox, kLoginFilesList, O_RDONLY);
  store_ = open_login_store(plan);
  in_use_ = open_file(store_, kLoginInUseFile, O_RDWR | O_CREAT, 0600);
  check(retry([&] { return flock(in_use_.get(), LOCK_SH); }), "lock the login {}", name_);
  for (const policy::HomeFile& name : wanted) {
    File& file = files_.emplace_back(File{name});
    for (const policy::ImportedSettings& settings : plan.home_contents.settings) {
      if (settings.path == name.path && !name.keys.empty())
        file.defaults = policy::select_keys(settings.content, name.keys, "");
    }
    if (!try_stat(store_, stored_name(name))) migrate(file, seal);
    deliver(file, stored(file));
  }
  // Closing an inotify instance takes milliseconds, which a short run should not pay.
  due_ = Clock::now() + 200ms;
}

// A profile once had a shared home of its login's name. That home stays as it is.
void SharedLogin::migrate(const File& file, const Seal& seal) {
  const Fd home = try_open(kCurrentDirectory, old_home_, O_PATH | O_DIRECTORY);
  const Fd old = home ? try_open_beneath(home, file.name.path, O_RDONLY | O_NONBLOCK) : Fd();
  std::string content;
  if (old && S_ISREG(stat_of(old).st_mode))
    content = login_part(file.name, read_all(old, kMaxKeyedFileBytes)).value_or("");
  if (!content.empty()) content = seal(content);
  const FileLock lock(store_, LOCK_EX);
  if (try_stat(store_, stored_name(file.name))) return;
  replace_file(store_, stored_name(file.name), content);
  if (!home || has_shared_home_ || files_.size() > 1) return;
  notify_(fmt::format(
      "the sandboxes of this profile now share only the login; --home {} has the earlier "
      "conversations and settings",
      name_));
}

std::string SharedLogin::stored(const File& file) const {
  return try_read_file(store_, stored_name(file.name)).value_or("");
}

void SharedLogin::deliver(File& file, const std::string& content) {
  file.base = content;
  if (!file.defaults.is_blank()) {
    Json merged = file.defaults;
    policy::apply_changes({}, Json::parse_or_null(content), merged);
    file.base = merged.dump();
  }
  put_login(home_.value(), file.name, file.base);
}

// A file that holds more than the login is not written while the sandbox runs, as that would race
// with the agent's own writes to it.
void SharedLogin::exchange(File& file) {
  const bool is_whole = file.name.keys.empty();
  const PrivateHome& home = home_.value();
  const std::optional<std::string> text =
      home.read(file.name.path, is_whole ? kMaxLoginBytes : kMaxKeyedFileBytes);
  std::optional<std::string> own = text ? login_part(file.name, *text) : std::nullopt;
  if (!text && !home.has(file.name.path)) own = "";
  if (!own) return;
  const std::string shared = stored(file);
  if (*own == file.base) {
    const auto holds_only_login = [&] {
      return is_whole || !text ||
             policy::parse_document(policy::syntax_of_document(file.name.path).value(), *text) ==
                 Json::parse_or_null(*own);
    };
    if (shared != file.base && file.defaults.is_blank() && holds_only_login())
      deliver(file, shared);
    return;
  }
  std::string next = *own;
  if (!is_whole) {
    Json merged = Json::parse_or_null(shared);
    policy::apply_changes(Json::parse_or_null(file.base), Json::parse_or_null(*own), merged);
    next = merged.is_blank() ? "" : merged.dump();
  }
  if (next != shared) replace_file_durably(store_, stored_name(file.name), next);
  debug("stored ~/{} of the login {}", file.name.path, name_);
  file.base = *own;
}

void SharedLogin::exchange_all() {
  const FileLock rollback(list_, LOCK_EX | LOCK_NB);
  const FileLock lock(store_, LOCK_EX | LOCK_NB);
  if (!rollback || !lock) {
    due_ = Clock::now() + 20ms;
    return;
  }
  const bool is_stale = unlinkat(sandbox_.get(), kLoginIsStaleFile, 0) == 0;
  for (File& file : files_) {
    try {
      is_stale ? deliver(file, stored(file)) : exchange(file);
    } catch (const Error& error) {
      debug("~/{} of the login is not shared: {}", file.name.path, error.what());
    }
  }
}

// Without inotify, the files are compared every second.
void SharedLogin::start_watching() {
  constexpr uint32_t kEvents =
      IN_CLOSE_WRITE | IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE | IN_MOVE_SELF;
  if (!events_) events_ = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  const auto add = [&](FdRef directory) {
    return inotify_add_watch(events_.get(), path_of(directory).c_str(), kEvents) >= 0;
  };
  bool is_watching = events_ && add(store_);
  try {
    for (const File& file : files_)
      is_watching = is_watching && add(home_.value().directory(parent_of(file.name.path)));
  } catch (const Error&) {
    is_watching = false;
  }
  due_ = is_watching ? std::nullopt : std::optional(Clock::now() + 1s);
}

void SharedLogin::watch(Poller& poller) {
  if (due_ && Clock::now() >= *due_) {
    start_watching();  // again, as a directory may have been replaced
    exchange_all();
  }
  if (!events_ || due_) return;
  poller.watch(events_, POLLIN, [this] {
    std::array<char, 16 << 10> buffer;
    while (read(events_.get(), buffer.data(), buffer.size()) == std::ssize(buffer)) continue;
    due_ = Clock::now() + 20ms;
  });
}

void SharedLogin::finish() {
  if (files_.empty()) return;
  for (const auto end = Clock::now() + 2s; Clock::now() < end; usleep(1000)) {
    due_.reset();
    exchange_all();
    if (!due_) break;
  }
  for (const File& file : std::exchange(files_, {})) {
    if (!has_shared_home_) put_login(home_.value(), file.name, "");
  }
}

}  // namespace cordon::state
