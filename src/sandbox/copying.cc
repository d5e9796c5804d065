#include "sandbox/copying.h"

#include <unistd.h>

#include "plan/layers.h"
#include "policy/settings.h"
#include "sandbox/run.h"
#include "sys/parcel.h"
#include "sys/process.h"
#include "sys/signals.h"
#include "sys/text.h"

namespace cordon {
namespace {

// The workspace's policy decides what is hidden and whether it is staged. The rest is not needed.
RunRequest request_to_copy(const Sandbox& sandbox) {
  const Policy whole =
      load_policy({.flags = {assignment_of("workspace", sandbox.workspace())}}).policy;
  const bool is_staged = whole.mode != WorkspaceMode::readonly;
  return {.policy = {.backend = whole.backend,
                     .workspace = sandbox.workspace(),
                     .mode = is_staged ? WorkspaceMode::staged : WorkspaceMode::readonly,
                     .hidden = whole.hidden},
          .name = sandbox.folder().name()};
}

class Side {
 public:
  Side(const CopyEnd& end, const Place& place) : path_(end.path) {
    if (path_.empty()) fail("a path is missing; write NAME:PATH");
    if (!end.sandbox) {
      path_ = absolute_path(path_, place.current_folder, place.caller.home.path);
      return;
    }
    const Notify silent = [](const std::string&) {};
    sandbox_ = Sandbox::open(*end.sandbox, silent);
    if (!sandbox_) fail("this workspace has no default sandbox yet; `cordon create` makes it");
    live_ = sandbox_->reach();
    if (!live_) {
      create_sandbox(request_to_copy(*sandbox_), silent, [](const RunResult&) {});
      is_borrowed_ = true;
      live_ = sandbox_->reach();
    }
    if (!live_) fail("the sandbox {} has just stopped", sandbox_->name());
    path_ = absolute_path(path_, live_->workdir(place.current_folder), place.caller.home.path);
  }
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  ~Side() {
    try {
      if (const auto live = is_borrowed_ ? sandbox_->reach() : nullptr) {
        live->stop({});
        live->await_end();
      }
    } catch (const std::exception&) {
      return;  // `ls` shows it as running
    }
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const Sandbox* sandbox() const { return sandbox_.get(); }

  // Returns a remark, which may be empty.
  std::string pack(Fd output) {
    if (live_) return run({kGuestPackArgument, path_}, {}, std::move(output));
    const size_t left_out = pack_parcel(path_, output);
    return left_out > 0 ? "left out " + count_of(left_out, "special file") : "";
  }

  void unpack(Fd input, const std::string& name) {
    if (!live_) return unpack_parcel(input, path_, name);
    run({kGuestUnpackArgument, path_, name}, std::move(input), {});
  }

 private:
  std::string run(std::vector<std::string> arguments, Fd input, Fd output) {
    arguments.insert(arguments.begin(), kGuestPath);
    if (output) set_nonblocking(output);
    std::string errors;
    const Outcome outcome =
        live_->exec_between({arguments, "/"}, std::move(input), std::move(output), errors);
    if (outcome.exit_code == 0) return errors;
    if (errors.empty())
      errors = outcome.message.empty() ? std::string(kParcelCutShort) : outcome.message;
    fail("in {}: {}", sandbox_->name(), errors);
  }

  std::string path_;
  std::unique_ptr<Sandbox> sandbox_;
  std::unique_ptr<LiveSandbox> live_;
  bool is_borrowed_ = false;
};

// "folder/." copies what the folder holds.
std::string name_for(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::string_view name = name_of(path);
  return name.empty() || name == ".." ? "." : std::string(name);
}

// An apply, or a run in direct mode, may have left a link in the workspace.
void check_host_path(const Side& host, const Side& other, bool follows_last) {
  if (host.sandbox() != nullptr || !try_stat(kCurrentFolder, other.sandbox()->workspace())) return;
  const std::string path = follows_last ? host.path() : std::string(parent_of(host.path()));
  check_not_led_astray("cp", resolve_path(path), find_place(other.sandbox()->workspace()));
}

}  // namespace

void copy_across(const CopyEnd& from, const CopyEnd& to, const Notify& notify) {
  if (!from.sandbox && !to.sandbox)
    fail("neither path is in a sandbox; write one as NAME:PATH, or :PATH for the default sandbox");
  const Place place = find_place(std::nullopt);
  Side source(from, place);
  Side target(to, place);
  check_host_path(source, target, false);
  check_host_path(target, source, true);

  set_ignored(SIGPIPE, true);
  Pipe parcel = make_pipe();
  Pipe said = make_pipe();
  Process packer = fork_process(0, [&] {
    parcel.read.close();
    try {
      write_all(said.write, source.pack(std::move(parcel.write)), "a remark");
      return 0;
    } catch (const Error& error) {
      write_all(said.write, error.what(), "the reason");
      return 1;
    }
  });
  parcel.write.close();
  said.write.close();
  try {
    target.unpack(std::move(parcel.read), name_for(source.path()));
  } catch (const Error& error) {
    // Then the source failed first, and knows why.
    if (std::string_view(error.what()).ends_with(kParcelCutShort)) {
      if (const std::string reason = read_all(said.read); !reason.empty()) throw Error(reason);
    }
    throw;
  }
  const std::string remark = read_all(said.read);
  if (packer.wait() != 0) throw Error(remark);
  if (!remark.empty()) notify(remark);
}

}  // namespace cordon
