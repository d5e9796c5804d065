// Reads a record that is not synced to the disk, and that Cordon can do without.
#pragma once

#include <optional>
#include <string>

#include "base/record.h"
#include "sys/files.h"

namespace cordon::state {

// Returns nullopt if the file is missing or damaged. Throws NewerRecord.
template <typename Stored>
std::optional<Stored> read_optional_record(FdRef directory, const std::string& path) {
  const std::optional<std::string> bytes = try_read_file(directory, path);
  try {
    return bytes ? std::optional(decode_record<Stored>(*bytes, path)) : std::nullopt;
  } catch (const NewerRecord&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace cordon::state
