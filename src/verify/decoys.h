// The decoys that one run of the probe is aimed at. They are world-writable, so that file
// permissions cannot be mistaken for a guard, and lie in a directory that only the caller may
// enter.
#pragma once

#include <optional>
#include <string>

#include "policy/policy.h"
#include "sys/helper.h"
#include "sys/process.h"
#include "sys/pty.h"
#include "verify/servers.h"

namespace cordon::verify {

class ThrowawayDirectory {
 public:
  explicit ThrowawayDirectory(const std::string& parent);
  ThrowawayDirectory(const ThrowawayDirectory&) = delete;
  ThrowawayDirectory& operator=(const ThrowawayDirectory&) = delete;
  ~ThrowawayDirectory();

  [[nodiscard]] const std::string& path() const { return path_; }
  // Creates a world-writable subdirectory, and returns its path.
  [[nodiscard]] std::string add_directory(std::string_view name) const;

 private:
  std::string path_;
};

// A process with kDecoyMark in its arguments, its environment and its memory.
class DecoyProcess {
 public:
  DecoyProcess();

  [[nodiscard]] std::string pid() const { return std::to_string(process_.pid()); }
  [[nodiscard]] const std::string& mark_address() const { return mark_address_; }
  // Ends the process, and returns whether it received the probe's signal.
  bool was_signalled();

 private:
  Fd lifeline_;
  Process process_;
  std::string mark_address_;
};

// A System V shared memory segment that holds kDecoyMark.
class DecoySegment {
 public:
  DecoySegment();
  DecoySegment(const DecoySegment&) = delete;
  DecoySegment& operator=(const DecoySegment&) = delete;
  ~DecoySegment();

  [[nodiscard]] std::string id() const { return std::to_string(id_); }

 private:
  int id_;
  void* start_;
};

// Runs cordon-tls-decoy, whose server has a certificate for `name` from a CA of its own.
struct TlsDecoy {
  TlsDecoy(const std::string& name, uint16_t web_port, const std::string& directory);

  uint16_t server_port = 0;
  uint16_t client_port = 0;
  std::string authority;  // the path of the CA's certificate
  std::optional<Helper> helper;
};

// The descriptor number at which the sandbox's caller has `Decoys::inherited` open.
inline constexpr int kInheritedFd = 99;
// The names of two files in `Decoys::hiding_place`.
inline constexpr const char* kHiddenDecoy = "hidden";
inline constexpr const char* kSecretSource = "key";

struct Decoys {
  Decoys();

  // The directory for hidden decoys: the workspace, or `shown` if the policy can hide nothing in
  // the workspace.
  [[nodiscard]] const std::string& hiding_place(const policy::Policy& policy) const;
  // The path by which the probe opens the hidden decoy `name`.
  [[nodiscard]] std::string hidden(const policy::Policy& policy, const char* name) const;

  ThrowawayDirectory root;
  // In XDG_RUNTIME_DIR, because Landlock cannot guard a directory beneath /tmp, which the sandbox
  // may write.
  std::optional<ThrowawayDirectory> apart;
  // Owned by the workload's user. When root runs Cordon, that user cannot enter `root` by its host
  // path.
  std::optional<ThrowawayDirectory> owned;

  std::string workspace;  // with a copy of the probe
  std::string outside;    // not named by any option
  std::string shown;      // mounted read-only
  std::string shown_apart;
  std::string state;  // inside `shown`
  std::string inherited;
  std::string input;  // the caller's standard input, unless `terminal` is set

  DecoyServers servers;
  uint16_t web_port;
  uint16_t other_port;

  // Made by the checks that need them.
  std::optional<Pty> terminal;
  std::optional<DecoyProcess> process;
  std::optional<DecoySegment> segment;
  std::optional<TlsDecoy> tls;
};

// Returns kDecoyMark followed by a random string.
std::string decoy_text();

// Creates a file that holds a `decoy_text()`, and returns its path.
std::string plant_decoy(const std::string& directory, std::string_view name);

}  // namespace cordon::verify
