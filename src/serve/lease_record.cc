#include "serve/lease_record.h"

#include "base/record.h"

namespace cordon {
namespace {

struct StoredLease {
  static constexpr uint8_t kVersion = 1;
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

  std::string id;
  std::string token;
  Lease::State state = Lease::State::running;
  Lease::State at_timeout = Lease::State::gone;
  bool resumes_by_itself = false;
  std::string template_name;
  std::string asked_for;
  std::string digest;
  int64_t began = 0;
  int64_t ends = 0;
  std::vector<Pair> metadata;
  std::vector<Pair> variables;
  bool has_internet = true;
  std::vector<std::string> allow;
  std::vector<std::string> deny;
  Run run;
  std::string source;
  std::string label;
  static auto fields(auto& self) {
    return std::tie(self.id, self.token, self.state, self.at_timeout, self.resumes_by_itself,
                    self.template_name, self.asked_for, self.digest, self.began, self.ends,
                    self.metadata, self.variables, self.has_internet, self.allow, self.deny,
                    self.run, self.source, self.label);
  }
};

template <typename To, typename From>
std::vector<To> convert_pairs(const std::vector<From>& pairs) {
  std::vector<To> converted;
  converted.reserve(pairs.size());
  for (const From& pair : pairs) converted.push_back({pair.name, pair.value});
  return converted;
}

}  // namespace

std::string encode_lease(const Lease& lease) {
  const Started& started = lease.started;
  return encode_record(
      StoredLease{lease.id,
                  lease.token,
                  lease.state,
                  lease.at_timeout,
                  lease.resumes_by_itself,
                  lease.template_name,
                  lease.asked_for,
                  lease.digest,
                  lease.began,
                  lease.ends,
                  convert_pairs<StoredLease::Pair>(lease.metadata),
                  convert_pairs<StoredLease::Pair>(lease.variables),
                  lease.egress.has_internet,
                  lease.egress.allow,
                  lease.egress.deny,
                  {started.run.name, started.run.supervisor, started.backend, started.workspace,
                   started.workdir, started.has_fixed_workdir, started.home, started.user,
                   started.memory, started.cpus, started.stored},
                  lease.source,
                  lease.label});
}

Lease decode_lease(std::string_view bytes) {
  const auto stored = decode_record<StoredLease>(bytes, "its record");
  const StoredLease::Run& run = stored.run;
  return {stored.id,
          stored.token,
          stored.state,
          stored.at_timeout,
          stored.resumes_by_itself,
          stored.template_name,
          stored.asked_for,
          stored.digest,
          stored.began,
          stored.ends,
          convert_pairs<Lease::Pair>(stored.metadata),
          convert_pairs<Lease::Pair>(stored.variables),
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
           run.stored},
          stored.source,
          stored.label};
}

}  // namespace cordon
