// A file's description and metadata, between the guest's records and E2B's JSON and headers.
#pragma once

#include "protocol/file_work.h"
#include "serve/exchange.h"

namespace cordon::serve {

// An EntryInfo of the service filesystem.Filesystem.
Json entry_of(const std::string& path, const protocol::FileInfo& info);
// One item of the reply to an upload.
Json uploaded_entry_of(const std::string& path, const protocol::FileInfo& info);

// Returns KEY=VALUE for each of an upload's X-Metadata-KEY headers. Throws 400.
std::vector<std::string> metadata_in(const gateway::Head& request);

}  // namespace cordon::serve
