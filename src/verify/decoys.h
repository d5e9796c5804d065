// All that one run of the probe is aimed at. Anyone may write the decoys, inside a folder that only
// the caller may enter, so that no file's mode stands in for a guard.
#pragma once

#include <optional>
#include <string>

#include "policy/policy.h"
#include "sys/process.h"
#include "sys/pty.h"
#include "verify/servers.h"

namespace cordon {

class ThrowawayFolder {
 public:
  explicit ThrowawayFolder(const std::string& parent);
  ThrowawayFolder(const ThrowawayFolder&) = delete;
  ThrowawayFolder& operator=(const ThrowawayFolder&) = delete;
  ~ThrowawayFolder();

  [[nodiscard]] const std::string& path() const { return path_; }
  // Returns its path.
  [[nodiscard]] std::string add_folder(std::string_view name) const;

 private:
  std::string path_;
};

// A process with the mark in its arguments, its environment and its memory.
class DecoyProcess {
 public:
  DecoyProcess();

  [[nodiscard]] std::string pid() const { return std::to_string(process_.pid()); }
  [[nodiscard]] const std::string& mark_address() const { return mark_address_; }
  // Ends it.
  bool was_signalled();

 private:
  Fd lifeline_;
  Process process_;
  std::string mark_address_;
};

// System V shared memory that holds the mark.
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

// The number under which the sandbox's caller holds `Decoys::inherited`.
inline constexpr int kInheritedFd = 99;
// In `Decoys::hiding_place`.
inline constexpr const char* kHiddenDecoy = "hidden";
inline constexpr const char* kSecretSource = "key";

struct Decoys {
  Decoys();

  // The workspace, unless the policy could hide nothing there.
  [[nodiscard]] const std::string& hiding_place(const Policy& policy) const;
  // The path of such a decoy, as the probe finds it.
  [[nodiscard]] std::string hidden(const Policy& policy, const char* name) const;

  ThrowawayFolder root;
  // Landlock cannot guard a folder beneath /tmp, which the sandbox may write.
  std::optional<ThrowawayFolder> apart;
  // The workload's own, which root's could not enter otherwise by its path on the host.
  std::optional<ThrowawayFolder> owned;

  std::string workspace;  // with a copy of the probe
  std::string outside;    // no option names it
  std::string shown;      // read-only
  std::string shown_apart;
  std::string state;  // inside `shown`
  std::string inherited;
  std::string input;  // on the caller's standard input, unless the terminal is

  DecoyServers servers;
  uint16_t web_port;
  uint16_t other_port;

  // Made by the checks that need them.
  std::optional<Pty> terminal;
  std::optional<DecoyProcess> process;
  std::optional<DecoySegment> segment;
};

// The mark, and a word that nobody can guess.
std::string decoy_text();

// Makes a file that holds such a text, and returns its path.
std::string plant_decoy(const std::string& folder, std::string_view name);

}  // namespace cordon
