// The messages of the git proxy, cordon-git, which does on the host what git inside has no
// credentials for.
//
// Git runs the guest's program as its remote helper, signer and LFS agent. That program makes a
// call: two FIFOs that the guest relays over the channel, to a new cordon-git process. FIFOs also
// work on the backends that forbid sockets. A call starts with a frame that holds a GitRequest, and
// is answered with frames that each hold a GitReply.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace cordon::protocol {

// In OpenGit's directory. A caller makes two FIFOs, whose names are a random word and these
// suffixes, and writes the word to the first FIFO.
inline constexpr const char* kGitCallsFifo = "calls";
inline constexpr const char* kGitRequestSuffix = ".request";
inline constexpr const char* kGitReplySuffix = ".reply";
inline constexpr size_t kGitCallNameBytes = 16;
// The git setting that tells the callers that directory.
inline constexpr const char* kGitCallsKey = "cordon.calls";

// Arguments of the guest's program. As a signer, it is recognized by the arguments that git passes.
inline constexpr const char* kGuestGitRemoteArgument = "--git-remote";
inline constexpr const char* kGuestGitLfsArgument = "--git-lfs";

inline constexpr size_t kMaxGitFrame = 2 << 20;

namespace git_request {

// Followed by git's upload-pack protocol.
struct Fetch {
  std::string remote;
  std::string url;  // as the sandbox has it; only compared with the host's
  static auto fields(auto& self) { return std::tie(self.remote, self.url); }
};

// Followed by git's receive-pack protocol. Between the commands and the pack, each command that
// moves an existing ref has a proof that it is a fast-forward: a frame for each commit on the way
// from the new tip to the old one, children first, and then an empty frame.
struct Push {
  std::string remote;
  std::string url;
  uint32_t push = 0;  // names this `git push`, as in LfsUpload
  static auto fields(auto& self) { return std::tie(self.remote, self.url, self.push); }
};

struct Sign {
  bool is_ssh = false;
  std::string object;
  static auto fields(auto& self) { return std::tie(self.is_ssh, self.object); }
};

struct LfsDownload {
  std::string remote;
  std::string oid;
  uint64_t size = 0;
  static auto fields(auto& self) { return std::tie(self.remote, self.oid, self.size); }
};

// Followed by the content.
struct LfsUpload {
  std::string remote;
  std::string oid;
  uint64_t size = 0;
  uint32_t push = 0;  // unless it is 0, the object waits on the host until that Push is allowed
  static auto fields(auto& self) { return std::tie(self.remote, self.oid, self.size, self.push); }
};

}  // namespace git_request

using GitRequest = std::variant<git_request::Fetch, git_request::Push, git_request::Sign,
                                git_request::LfsDownload, git_request::LfsUpload>;

struct GitReply {
  bool is_last = false;
  std::string bytes;  // in the last reply: why the call failed, or nothing
  static auto fields(auto& self) { return std::tie(self.is_last, self.bytes); }
};

// With this argument, cordon-git reads a GitScope on standard input, and prints its GitSettings.
inline constexpr const char* kGitSettingsArgument = "--settings";
// Without it, cordon-git serves one call on these descriptors.
inline constexpr int kGitCallFd = 3;
inline constexpr int kGitReportFd = 4;
inline constexpr int kGitSetupFd = 5;

// What decides which of the user's settings apply.
struct GitScope {
  std::string home;
  // A workload or a cloned project may have written these directories, so nothing in them is given
  // to git, or run.
  std::vector<std::string> untrusted;
  std::vector<std::string> git_directories;  // each name of the repository's directory
  std::vector<std::string> remote_urls;
  static auto fields(auto& self) {
    return std::tie(self.home, self.untrusted, self.git_directories, self.remote_urls);
  }
};

struct GitSetting {
  enum class Kind : uint8_t {
    text,
    flag,            // a key without a value
    file,            // `value` is a host path, and `content` what the sandbox gets of it
    branch_include,  // `value` is the number of the part to include
  };
  friend constexpr Kind last_value(Kind /*any*/) { return Kind::branch_include; }

  std::string key;  // as `git config --list` prints it
  std::string value;
  Kind kind = Kind::text;
  std::string content;
  // 0, or the number of the `onbranch` include that the setting is in. Git inside decides on those,
  // as the sandbox can switch branches.
  uint32_t part = 0;
  static auto fields(auto& self) {
    return std::tie(self.key, self.value, self.kind, self.content, self.part);
  }
};

struct GitSource {
  std::string path;
  std::string stamp;  // changes whenever the file does; empty if it is missing
  static auto fields(auto& self) { return std::tie(self.path, self.stamp); }
};

// The user's settings, without credentials.
struct GitSettings {
  std::vector<GitSetting> list;
  std::vector<std::string> hooks;  // files to show, from core.hooksPath and init.templateDir
  std::vector<std::string> hooks_left_out;
  std::vector<std::string> keys_left_out;  // without their subsections
  std::vector<std::string> unsafe_files;   // those with a setting that was left out
  std::vector<std::string> untrusted_files;
  // For the cache: every file that could change the answer, and where their symlinks lead.
  std::vector<GitSource> sources;
  std::vector<std::string> routes;
  bool depends_on_scope = false;
  bool is_settled = true;  // false if a source has changed too recently for its stamp to be trusted
  static auto fields(auto& self) {
    return std::tie(self.list, self.hooks, self.hooks_left_out, self.keys_left_out,
                    self.unsafe_files, self.untrusted_files, self.sources, self.routes,
                    self.depends_on_scope, self.is_settled);
  }
};

struct GitRemoteGrant {
  std::string name;
  std::vector<std::string> urls;  // as the repository has them, so perhaps with a password
  std::vector<std::string> push_urls;
  std::vector<std::string> branches;  // as in policy::GitPush
  static auto fields(auto& self) {
    return std::tie(self.name, self.urls, self.push_urls, self.branches);
  }
};

struct GitProxySetup {
  GitScope scope;
  std::string branch;  // the host's, for `onbranch` includes
  std::vector<GitRemoteGrant> remotes;
  bool signs = false;
  std::vector<GitSetting> local;  // the few of the repository's own settings that the host uses
  uint64_t max_lfs_bytes = UINT64_MAX;
  std::string scratch;  // a private directory that lasts as long as the sandbox runs
  static auto fields(auto& self) {
    return std::tie(self.scope, self.branch, self.remotes, self.signs, self.local,
                    self.max_lfs_bytes, self.scratch);
  }
};

// A packet from cordon-git, which goes on only once the supervisor has logged it and answered.
struct GitUse {
  std::string decision;  // "allowed", "denied" or "failed"
  std::string action;
  std::string remote;
  std::string url;
  std::string subject;  // a ref and its new value, an LFS object, or what is signed
  std::string reason;
  static auto fields(auto& self) {
    return std::tie(self.decision, self.action, self.remote, self.url, self.subject, self.reason);
  }
};

}  // namespace cordon::protocol
