// The archives that a template's COPY steps read. The SDKs send no key with one, so its URL is
// signed.
#pragma once

#include "base/text.h"
#include "serve/keys.h"
#include "serve/templates/catalog.h"

namespace cordon::serve {

// Throws 400 unless `hash`, which the client chooses, can name an upload.
void check_upload_name(const std::string& hash);

class TemplateUploads {
 public:
  TemplateUploads(const protocol::ServiceSettings& settings, const Keys& keys,
                  const TemplateCatalog& catalog)
      : settings_(settings), keys_(keys), catalog_(catalog) {}

  // Whether the template has the upload, and the URL that takes it.
  [[nodiscard]] Json describe(Exchange& exchange, const TemplateRecord& record,
                              const std::string& hash) const;
  // Answers a PUT to such a URL. The URL lasts until its build is over.
  void receive(Exchange& exchange, const std::string& id, const std::string& hash,
               const Admit& admit);

 private:
  [[nodiscard]] std::string signature(const std::string& id, const std::string& hash,
                                      const BuildRecord& build) const;
  [[nodiscard]] Fd open_directory(const std::string& id) const;
  Fd take_room(FdRef directory, const std::string& hash, const std::string& temporary,
               uint64_t size);

  const protocol::ServiceSettings& settings_;
  const Keys& keys_;
  const TemplateCatalog& catalog_;
  std::string secret_ = random_hex(32);
  std::mutex mutex_;  // held while room is taken
};

}  // namespace cordon::serve
