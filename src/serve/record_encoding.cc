#include "serve/record_encoding.h"

#include "base/record.h"
#include "serve/caller.h"

namespace cordon::serve {
namespace {

struct StoredInstanceRecord {
  static constexpr uint8_t kVersion = 2;
  struct Pair {
    std::string name;
    std::string value;
    static auto fields(auto& self) { return std::tie(self.name, self.value); }
  };
  struct Run {
    std::string name;
    uint32_t supervisor = 0;
    std::string backend;
    std::string workspace;
    std::string workdir;
    bool has_fixed_workdir = false;
    std::string home;
    std::string user;
    uint64_t memory = 0;
    uint64_t cpus = 0;
    uint64_t stored = 0;
    static auto fields(auto& self) {
      return std::tie(self.name, self.supervisor, self.backend, self.workspace, self.workdir,
                      self.has_fixed_workdir, self.home, self.user, self.memory, self.cpus,
                      self.stored);
    }
  };
  struct Built {
    std::string build;
    std::string image;
    uint64_t memory = 0;
    uint64_t cpus = 0;
    std::string workdir;
    std::string start_command;
    std::string ready_command;
    static auto fields(auto& self) {
      return std::tie(self.build, self.image, self.memory, self.cpus, self.workdir,
                      self.start_command, self.ready_command);
    }
  };

  std::string id;
  std::string token;
  InstanceRecord::State state = InstanceRecord::State::running;
  InstanceRecord::State at_timeout = InstanceRecord::State::gone;
  bool auto_resumes = false;
  std::string template_name;
  std::string requested_template;
  std::string digest;
  int64_t created_at = 0;
  int64_t expires_at = 0;
  std::vector<Pair> metadata;
  std::vector<Pair> variables;
  bool has_internet = true;
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  Run run;
  std::string source;
  std::string label;
  AddedIn<2, std::string> owner;
  AddedIn<2, uint64_t> disk;
  AddedIn<2, bool> is_public;
  AddedIn<2, std::string> host_mask;
  AddedIn<2, std::string> failure;
  AddedIn<2, Built> built;
  AddedIn<2, std::string> key_digest;
  AddedIn<2, std::string> restrictions_digest;
  static auto fields(auto& self) {
    return std::tie(self.id, self.token, self.state, self.at_timeout, self.auto_resumes,
                    self.template_name, self.requested_template, self.digest, self.created_at,
                    self.expires_at, self.metadata, self.variables, self.has_internet, self.allow,
                    self.deny, self.run, self.source, self.label, self.owner, self.disk,
                    self.is_public, self.host_mask, self.failure, self.built, self.key_digest,
                    self.restrictions_digest);
  }
};

template <typename To, typename From>
std::vector<To> convert_pairs(const std::vector<From>& pairs) {
  std::vector<To> converted;
  converted.reserve(pairs.size());
  for (const From& pair : pairs) converted.push_back({pair.name, pair.value});
  return converted;
}

template <typename To, typename From>
To convert_fields(const From& from) {
  To converted;
  To::fields(converted) = From::fields(from);
  return converted;
}

}  // namespace

std::string encode_instance_record(const InstanceRecord& record) {
  const protocol::Started& started = record.started;
  return encode_record(StoredInstanceRecord{
      record.id,
      record.token,
      record.state,
      record.at_timeout,
      record.auto_resumes,
      record.template_name,
      record.requested_template,
      record.digest,
      record.created_at,
      record.expires_at,
      convert_pairs<StoredInstanceRecord::Pair>(record.metadata),
      convert_pairs<StoredInstanceRecord::Pair>(record.variables),
      record.egress.has_internet,
      record.egress.allow,
      record.egress.deny,
      {started.run.name, started.run.supervisor, started.backend, started.workspace,
       started.workdir, started.has_fixed_workdir, started.home, started.user, started.memory,
       started.cpus, started.stored},
      record.source,
      record.label,
      {record.owner},
      {started.disk},
      {record.ingress.is_public},
      {record.ingress.host_mask},
      {record.failure},
      {convert_fields<StoredInstanceRecord::Built>(record.built)},
      {record.key_digest},
      {record.restrictions_digest}});
}

InstanceRecord decode_instance_record(std::string_view bytes) {
  const auto stored = decode_record<StoredInstanceRecord>(bytes, "its record");
  const StoredInstanceRecord::Run& run = stored.run;
  return {stored.id,
          stored.token,
          stored.state,
          stored.at_timeout,
          stored.auto_resumes,
          stored.template_name,
          stored.requested_template,
          stored.digest,
          stored.created_at,
          stored.expires_at,
          convert_pairs<InstanceRecord::Pair>(stored.metadata),
          convert_pairs<InstanceRecord::Pair>(stored.variables),
          {stored.has_internet, stored.allow, stored.deny},
          {{run.name, run.supervisor},
           run.backend,
           run.workspace,
           run.workdir,
           run.has_fixed_workdir,
           run.home,
           run.user,
           run.memory,
           run.cpus,
           run.stored,
           stored.disk.value.value_or(0)},
          stored.source,
          stored.label,
          stored.owner.value.value_or(kDefaultKeyName),
          {stored.is_public.value.value_or(false), stored.host_mask.value.value_or("")},
          stored.failure.value.value_or(""),
          convert_fields<protocol::BuiltTemplate>(
              stored.built.value.value_or(StoredInstanceRecord::Built())),
          stored.key_digest.value.value_or(""),
          stored.restrictions_digest.value.value_or("")};
}

}  // namespace cordon::serve
