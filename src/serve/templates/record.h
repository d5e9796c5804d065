// The stored record of a template that a client has built, with its builds and tags.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "protocol/template_messages.h"

namespace cordon::serve {

inline constexpr const char* kDefaultTag = "default";

struct BuildRecord {
  // The numeric values are stored, so they must not change. A retired build was ready, and has lost
  // its last tag and its image.
  enum class Status : uint8_t { waiting, building, ready, failed, retired };
  friend constexpr Status last_value(Status /*any*/) { return Status::retired; }

  std::string id;
  Status status = Status::waiting;
  int64_t created_at = 0;
  int64_t finished_at = 0;
  std::vector<std::string> tags;  // those that it gets if it succeeds
  uint64_t memory = 0;
  uint64_t cpus = 0;            // in thousandths
  std::string server_template;  // which gives the policy
  std::string image;            // as in BuiltTemplate
  std::string pulled_base;      // the same kind of name; it is kept as long as `image` is
  uint64_t image_bytes = 0;
  std::string workdir;
  std::string start_command;
  std::string ready_command;
  std::string failure;
  std::string failed_step;  // as the SDKs name it: "base", a number from 1, or "finalize"
  static auto fields(auto& self) {
    return std::tie(self.id, self.status, self.created_at, self.finished_at, self.tags, self.memory,
                    self.cpus, self.server_template, self.image, self.pulled_base, self.image_bytes,
                    self.workdir, self.start_command, self.ready_command, self.failure,
                    self.failed_step);
  }

  void fail(std::string_view reason, std::string step = "");
  [[nodiscard]] bool is_finished() const { return status > Status::building; }
  [[nodiscard]] protocol::BuiltTemplate built() const {
    return {id, image, memory, cpus, workdir, start_command, ready_command};
  }
};

struct TemplateRecord {
  static constexpr uint8_t kVersion = 1;
  struct Tag {
    std::string name;
    std::string build;
    int64_t assigned_at = 0;
    static auto fields(auto& self) { return std::tie(self.name, self.build, self.assigned_at); }
  };

  std::string id;
  std::string owner;
  std::string name;
  int64_t created_at = 0;
  uint64_t build_count = 0;
  uint64_t spawn_count = 0;
  int64_t spawned_at = 0;
  std::vector<BuildRecord> builds;  // oldest first
  std::vector<Tag> tags;
  static auto fields(auto& self) {
    return std::tie(self.id, self.owner, self.name, self.created_at, self.build_count,
                    self.spawn_count, self.spawned_at, self.builds, self.tags);
  }

  // Both throw 404.
  BuildRecord& build(const std::string& build_id);
  [[nodiscard]] const BuildRecord& build(const std::string& build_id) const;
  // The ready build with this tag or id, or null.
  [[nodiscard]] const BuildRecord* find_ready(const std::string& tag) const;
  // Throws 404 in place of that null.
  [[nodiscard]] const BuildRecord& ready(const std::string& tag) const;
  void assign(const std::string& tag, const std::string& build_id);

  // Those that it has, and those that its unfinished builds will get.
  [[nodiscard]] std::set<std::string> claimed_tags() const;
  [[nodiscard]] std::set<std::string> images() const;
  // Lets go of the images and old builds that nothing can refer to any more.
  void prune();
};

// NAME or NAME:TAG, in lower case.
struct TemplateReference {
  explicit TemplateReference(std::string_view text);
  // Throws 400 unless both parts could be given to a new template.
  void check() const;
  [[nodiscard]] std::string tag_or_default() const { return tag.value_or(kDefaultTag); }

  std::string name;  // or a template's id
  std::optional<std::string> tag;
};

// Returns it in lower case. Throws 400.
std::string checked_tag(std::string_view text);

}  // namespace cordon::serve
