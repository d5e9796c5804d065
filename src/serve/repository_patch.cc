#include "serve/repository_patch.h"

#include <semaphore>

#include "base/hash.h"
#include "base/text.h"
#include "sys/debug_log.h"

namespace cordon::serve {
namespace {

constexpr int kNoRepository = 44;
constexpr int kInWorkspace = 45;
constexpr int kNoSuchBase = 46;
constexpr int kLacksObjects = 47;
constexpr int kLacksObjectsStatus = 412;

// Starts each script. Its arguments are the repository, the workspace and the base. The index and
// new objects are temporary, so the repository stays as it is. Naming GIT_DIR spares git's check of
// its owner. Each read-only mount is left out, as it is a mask or a file of the host's.
//
// `write_tree` puts all files that the index has or git does not ignore into $tree. Git enters a
// nested repository only if the index has a path in it, so each gets one, which `add` then drops.
// The base's own submodules stay as they are.
constexpr std::string_view kGitPrelude = R"sh(set -e
command -v git >/dev/null || { echo "git is not installed there" >&2; exit 1; }
cd "$1" 2>/dev/null && [ -e .git ] || exit 44
top=$(pwd -P) workspace=$2 base=$3
case $top/ in "$workspace"/*) exit 45 ;; esac
temp=$(mktemp -d)
trap 'rm -rf "$temp"' EXIT
export GIT_DIR="$top/.git" GIT_WORK_TREE="$top" GIT_CONFIG_NOSYSTEM=1 HOME="$temp" XDG_CONFIG_HOME="$temp"
index=$(git rev-parse --git-path index) objects=$(git rev-parse --git-path objects)
mkdir "$temp/objects"
[ ! -f "$index" ] || cp -p "$index" "$temp/index"
export GIT_INDEX_FILE="$temp/index" GIT_OBJECT_DIRECTORY="$temp/objects" GIT_ALTERNATE_OBJECT_DIRECTORIES="$objects"
set -- .
while read -r _ _ _ _ point options _; do
  case $point in *\\*) point=$(printf %b "$(printf %s "$point" | sed 's/\\/\\0/g')") ;; esac
  case $options in ro*) ;; *) [ "$point" = "$workspace" ] || continue ;; esac
  case $point in "$top"/*) set -- "$@" ":(exclude,literal)${point#"$top"/}" ;; esac
done </proc/self/mountinfo
plain() { git -c core.fsmonitor= -c core.hooksPath=/dev/null -c core.splitIndex=false "$@"; }
[ -z "$base" ] || base=$(git rev-parse -q --verify "$base^{tree}") || exit 46
gitlinks() { sed -n 's|^160000 [^	]*	\(.*[^"]\)\("*\)$|\1/.cordon\2|p'; }
write_tree() {
  { echo /; [ -z "$base" ] || git ls-tree -r "$base" | gitlinks; } >"$temp/done"
  empty=$(git hash-object -w --stdin </dev/null)
  while {
    plain ls-files -s -- "$@" | gitlinks
    plain ls-files -o --exclude-standard -- "$@" | sed -n 's|/\("*\)$|/.cordon\1|p'
  } | grep -vxFf "$temp/done" >"$temp/nested"; do
    sed "s|^|100644 $empty	|" "$temp/nested" | plain update-index --index-info
    cat "$temp/nested" >>"$temp/done"
  done
  plain add -A -- "$@" >&2
  tree=$(plain write-tree)
}
)sh";

// Both print the tree's id, and a pack: of all of it, or of what HEAD lacks.
constexpr std::string_view kPrintWholeTree = R"sh(write_tree "$@"
echo "$tree"
echo "$tree" | git pack-objects -q --revs --stdout
)sh";
constexpr std::string_view kPrintTree = R"sh(write_tree "$@"
echo "$tree"
{ echo "$tree"; git rev-parse -q --verify 'HEAD^{tree}' | sed 's/^/^/'; } | git pack-objects -q --revs --stdout
)sh";

// Without a base, this reads what kPrintTree has printed. The workload's own index could hide an
// edit.
constexpr std::string_view kPrintPatch = R"sh(if [ -z "$base" ]; then
  read -r base
  git unpack-objects -q
  git rev-list --objects --quiet "$base" || exit 47
fi
plain ls-files -z -c -i --exclude-standard -- "$@" >"$temp/forced"
rm -f "$temp/index"
plain read-tree "$base"
plain update-index --add --remove --replace -z --stdin <"$temp/forced" >&2
write_tree "$@"
plain diff-tree -r -p --binary --no-renames --no-ext-diff --no-textconv "$base" "$tree" -- "$@"
)sh";

// Calls `on_output` with each piece of the script's standard output.
void run_git_script(std::unique_ptr<client::LiveSandbox> live, std::string_view script,
                    const InstanceRecord& record, const RepositoryPatchRequest& request,
                    std::string_view input, const client::Tick& tick,
                    const std::function<void(std::string_view)>& on_output) {
  constexpr size_t kMaxErrors = 1000;
  client::Job job(std::move(live),
                  {.command = {"/bin/sh", "-c", fmt::format("{}{}", kGitPrelude, script), "patch",
                               request.path, record.started.workspace, request.base},
                   .directory = "/",
                   .has_input = !input.empty()},
                  tick);
  std::string errors;
  const auto take_output = [&] {
    const std::optional<client::Job::Output> output = job.read(tick);
    if (output && output->port == protocol::Port::output) on_output(output->bytes);
    if (output && output->port == protocol::Port::errors) errors += output->bytes;
    errors.erase(0, errors.size() - std::min(errors.size(), kMaxErrors));
    return output.has_value();
  };
  // Git may print many warnings before it reads its input.
  if (!input.empty()) {
    job.write(input, [&] {
      for (tick(); job.can_read() && take_output();) {
      }
    });
    job.close_input();
  }
  while (take_output()) {
  }
  const protocol::Outcome outcome = job.outcome();
  if (outcome.exit_code == kNoRepository)
    refuse(404, "there is no git repository at {}", request.path);
  if (outcome.exit_code == kInWorkspace)
    refuse(400, "{} is in the workspace; leave out `repo` for the workspace's patch", request.path);
  if (outcome.exit_code == kNoSuchBase)
    refuse(404, "the repository at {} has no commit {}", request.path, request.base);
  if (outcome.exit_code == kLacksObjects)
    refuse(kLacksObjectsStatus, "the repository at {} is damaged: {}", request.path, trim(errors));
  if (outcome.exit_code != 0)
    refuse(409, "git failed in {}: {}", request.path,
           errors.empty() ? outcome.message : std::string(trim(errors)));
}

std::string reference_prefix(const Fleet& fleet) {
  return fmt::format("r{}-", sha256_hex(fleet.settings().name).substr(0, 8));
}

// A sandbox of the same template, or from a snapshot, that no client sees and that has no network.
class ReferenceSandbox {
 public:
  explicit ReferenceSandbox(const Fleet& fleet)
      : fork_server_(fleet.fork_server()), run_{reference_prefix(fleet) + random_hex(6)} {
    turns().acquire();
  }
  ReferenceSandbox(const ReferenceSandbox&) = delete;
  ReferenceSandbox& operator=(const ReferenceSandbox&) = delete;
  ~ReferenceSandbox() {
    try {
      fork_server_.ask(fork_request::End{run_, fork_request::End::Removes::always});
    } catch (const std::exception& error) {
      debug("cannot remove {}: {}", run_.name, error.what());
    }
    turns().release();
  }

  std::unique_ptr<client::LiveSandbox> start(fork_request::Start request,
                                             const Instance* snapshot) {
    if (snapshot != nullptr)
      fork_server_.ask(fork_request::Fork{snapshot->record()->id, {run_.name}});
    request.name = run_.name;
    run_ = fork_server_.ask(request).run;
    tie_ = fork_server_.reach(run_);
    std::unique_ptr<client::LiveSandbox> live = fork_server_.reach(run_);
    if (!tie_ || !live) fail("the sandbox to compare with ended at once");
    tie_->tie();
    live->narrow({.is_listed = true});
    return live;
  }

 private:
  // These take no slot, so that a client at its quota still gets its patches.
  static std::counting_semaphore<>& turns() {
    static std::counting_semaphore<> free(8);
    return free;
  }

  const client::ForkServer& fork_server_;
  protocol::RunId run_;
  // Outlasts the End request, which cannot remove a sandbox that is stopping by itself.
  std::unique_ptr<client::LiveSandbox> tie_;
};

// An image often has changes that its repository has not committed, and the workload may have
// committed its own. So the patch starts from the files of a sandbox that has done nothing.
std::string read_reference_tree(Exchange& exchange, Fleet& fleet, const InstanceRecord& record,
                                const RepositoryPatchRequest& request, std::string_view script) {
  constexpr size_t kMaxPack = 64 << 20;
  std::string bytes;
  const auto add = [&](std::string_view piece) {
    bytes += piece;
    if (bytes.size() > kMaxPack)
      refuse(413, "too much in {} was uncommitted at the start; name a commit with `base`",
             request.path);
  };
  ReferenceSandbox reference(fleet);
  const InstanceRecord origin = request.since ? *request.since->record() : record;
  try {
    run_git_script(reference.start(fleet.request_to_start(origin), request.since.get()), script,
                   record, request, "", exchange.tick(), add);
  } catch (const Error& error) {
    if (status_for(error) != 404) throw;
    refuse(404, "the {} has no git repository at {}; for one that was made later, give its `base`",
           request.since ? "snapshot" : "template", request.path);
  }
  return bytes;
}

}  // namespace

void send_repository_patch(Exchange& exchange, Fleet& fleet, Instance& instance,
                           const RepositoryPatchRequest& request) {
  const std::shared_ptr<const InstanceRecord> record = instance.record();
  const auto send = [&](std::string_view piece) {
    if (exchange.status() == 0) exchange.begin(kPatchType);
    if (!piece.empty()) exchange.send(piece);
  };
  const auto compare = [&](std::string_view script) {
    const std::string reference =
        request.base.empty() ? read_reference_tree(exchange, fleet, *record, request, script) : "";
    run_git_script(fleet.reach(instance), kPrintPatch, *record, request, reference, exchange.tick(),
                   send);
  };
  try {
    compare(kPrintTree);
  } catch (const Error& error) {
    if (status_for(error) != kLacksObjectsStatus) throw;
    compare(kPrintWholeTree);  // the workload has dropped the history
  }
  send("");
  exchange.end();
}

void remove_lost_references(const Fleet& fleet) {
  for (const std::string& name : fleet.fork_server().state().sandbox_names()) {
    if (!name.starts_with(reference_prefix(fleet))) continue;
    try {
      fleet.fork_server().ask(fork_request::End{{name}, fork_request::End::Removes::always});
    } catch (const Error& error) {
      debug("cannot remove {}: {}", name, error.what());
    }
  }
}

}  // namespace cordon::serve
