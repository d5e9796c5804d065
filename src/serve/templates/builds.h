// The builds in progress. Each has a thread, which follows the fork server's builder and then tries
// the result in a sandbox.
#pragma once

#include <condition_variable>
#include <list>

#include "serve/keys.h"
#include "serve/templates/build_log.h"
#include "serve/templates/catalog.h"

namespace cordon::serve {

class TemplateBuilds {
 public:
  struct Order {
    fork_request::BuildTemplate request;
    TemplateCatalog::Lease parent;    // may be null
    std::string restrictions_digest;  // of the key's policy
  };

  // Fails the builds that the last server has left unfinished.
  TemplateBuilds(const protocol::ServiceSettings& settings, const Keys& keys,
                 const client::ForkServer& fork_server, TemplateCatalog& catalog,
                 workspace::Notify notify);

  // The catalog must have the build as `building`. It waits while its key has --max-builds running.
  void start(Order order);
  [[nodiscard]] BuildLogLines log_of(const std::string& template_id,
                                     const std::string& build) const;
  // Ends the template's builds, and waits for that.
  void cancel(const std::string& template_id);
  // The same for all.
  void close();

 private:
  struct Running {
    Order order;
    BuildLog log;
    uint64_t image_bytes = 0;
    std::atomic<bool> is_cancelled = false;
  };

  void check_wanted(const Running& build) const;
  void await_turn(Running& build);
  void make_image(Running& build);
  void try_in_sandbox(Running& build);
  void end_trial(const std::string& build) const;
  void run(Running& build);
  void finish(Running& build, const std::optional<std::string>& failure);
  void cancel_where(const std::function<bool(const Running&)>& matches);

  const protocol::ServiceSettings& settings_;
  const Keys& keys_;
  const client::ForkServer& fork_server_;
  TemplateCatalog& catalog_;
  workspace::Notify notify_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Running> running_;  // in the order of their start
};

}  // namespace cordon::serve
