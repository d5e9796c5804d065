// E2B's routes for the templates that clients build.
#pragma once

#include "serve/fleet.h"
#include "serve/templates/builds.h"
#include "serve/templates/specification.h"
#include "serve/templates/uploads.h"

namespace cordon::serve {

class Templates {
 public:
  // `fleet` must exist already, as it holds the lock of the server's name.
  Templates(const protocol::ServiceSettings& settings, const Keys& keys,
            const client::ForkServer& fork_server, Fleet& fleet, const workspace::Notify& notify)
      : settings_(settings),
        fork_server_(fork_server),
        fleet_(fleet),
        catalog_(settings, fork_server, notify),
        uploads_(settings, keys, catalog_),
        builds_(settings, keys, fork_server, catalog_, notify) {}

  // Both return false for a request that is not theirs. An upload comes without a key.
  bool route_upload(Exchange& exchange, const Admit& admit);
  bool route(Exchange& exchange, const Caller& caller);

  // As Fleet::create, but `record.requested_template` may also name a template that was built.
  std::shared_ptr<Instance> create_sandbox(const Caller& caller, InstanceRecord record,
                                           Fleet::Seconds timeout);

  [[nodiscard]] bool has(const Caller& caller, const std::string& name) const {
    return static_cast<bool>(catalog_.find(caller, name));
  }

  void sweep() { catalog_.sweep(); }
  void close() { builds_.close(); }

 private:
  using Path = std::vector<std::string>;

  bool route_by_name(Exchange& exchange, const Caller& caller);
  bool route_by_id(Exchange& exchange, const Caller& caller, const Path& path);
  Json request_build(const Caller& caller, const Json& body);
  void start_build(const Caller& caller, const TemplateRecord& record, const std::string& id,
                   const Json& body);
  TemplateBuilds::Order prepare_build(const Caller& caller, BuildSpecification asked,
                                      BuildRecord& build);
  [[nodiscard]] Json find_alias(const Caller& caller, const std::string& alias) const;
  Json assign_tags(const Caller& caller, const Json& body);
  void remove_tags(const Caller& caller, const Json& body);

  const protocol::ServiceSettings& settings_;
  const client::ForkServer& fork_server_;
  Fleet& fleet_;
  TemplateCatalog catalog_;
  TemplateUploads uploads_;
  TemplateBuilds builds_;
};

}  // namespace cordon::serve
