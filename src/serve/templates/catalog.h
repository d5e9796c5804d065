// The templates that clients have built, on the disk and in memory. It also has their images
// removed once nothing needs them.
#pragma once

#include <future>
#include <map>

#include "client/fork_server.h"
#include "serve/caller.h"
#include "serve/templates/record.h"

namespace cordon::serve {

// Thread-safe. Failures are thrown with their HTTP status.
class TemplateCatalog {
 public:
  using Change = std::function<void(TemplateRecord& record)>;
  // A ready build, whose image stays for as long as this is held.
  using Lease = std::shared_ptr<const BuildRecord>;

  TemplateCatalog(const protocol::ServiceSettings& settings, const client::ForkServer& fork_server,
                  workspace::Notify notify);

  [[nodiscard]] std::optional<TemplateRecord> find(const Caller& caller,
                                                   const std::string& id_or_name) const;
  // Throws 404 where `find` gives nothing.
  [[nodiscard]] TemplateRecord get(const Caller& caller, const std::string& id_or_name) const;
  [[nodiscard]] std::vector<TemplateRecord> all(const Caller& caller) const;
  // Null if the caller has no template of that name. Throws 404 if it has, but not with that tag.
  Lease lease(const Caller& caller, const TemplateReference& reference);
  void count_spawn(const Caller& caller, const TemplateReference& reference);

  // These two return the record as it is afterwards. Nothing changes if `change` throws.
  TemplateRecord create_or_update(const Caller& caller, const std::string& name,
                                  const Change& change);
  TemplateRecord update(const std::string& id, const Change& change);
  void remove(const std::string& id);

  // These are for the server's own work, and for ids that came from `find`.
  [[nodiscard]] std::optional<TemplateRecord> find_without_key(const std::string& id) const;
  [[nodiscard]] std::vector<TemplateRecord> of_all_keys() const;
  [[nodiscard]] Fd directory_of(const std::string& id) const;
  // Gives a name for an image of this server's.
  [[nodiscard]] std::string image_named(const std::string& name) const;

  // Call it often, from one thread.
  void sweep();

 private:
  [[nodiscard]] const TemplateRecord* lookup(const Caller& caller, const std::string& name) const;
  void check_room(const TemplateRecord& record) const;
  TemplateRecord store(TemplateRecord record);
  void release_images(const TemplateRecord& record);
  void remove_unwanted_images();

  const protocol::ServiceSettings& settings_;
  const client::ForkServer& fork_server_;
  workspace::Notify notify_;
  std::string path_;
  mutable std::mutex mutex_;
  std::map<std::string, TemplateRecord> records_;
  std::set<std::string> unsaved_;   // the templates whose spawn counts have changed
  std::set<std::string> released_;  // images that some record has had, and that may be unwanted
  std::vector<std::weak_ptr<const BuildRecord>> leases_;
  Clock::duration retry_delay_{};
  Clock::time_point next_removal_;
  std::future<void> removal_;
};

}  // namespace cordon::serve
