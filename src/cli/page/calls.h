// The work behind the web page's requests: operations, with JSON in and out. web/src/api-types.ts
// has the shape of each.
#pragma once

#include <memory>
#include <string>

#include "base/json.h"
#include "ops/sandbox.h"

namespace cordon::cli {

// Each returns the body of the reply. Notices go to standard error, as on the command line.
struct PageCall {
  ops::Sandbox& sandbox;
  const Json& request;

  [[nodiscard]] ops::TurnNumber turn() const {
    return {static_cast<uint32_t>(request.number("turn", 1, UINT32_MAX))};
  }
};

std::string page_changes(const PageCall& call);
std::string page_counts(const PageCall& call);
std::string page_diffs(const PageCall& call);
std::string page_image(const PageCall& call);
std::string page_apply(const PageCall& call);
std::string page_discard(const PageCall& call);
std::string page_sync(const PageCall& call);
std::string page_history(const PageCall& call);
std::string page_decisions(const PageCall& call);

// Writes events to standard output until nobody reads them. The sandboxes in `open` are those whose
// changes the page shows.
void stream_page_events(const std::vector<std::string>& open);

}  // namespace cordon::cli
