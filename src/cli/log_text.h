// Formats audit log entries as text. Callers must escape the results before printing them to a
// terminal.
#pragma once

#include <string>

#include "audit/entry.h"

namespace cordon::cli {

// Whether `key` is one of the fields that every entry has.
bool is_common_field(std::string_view key);
std::string value_text(const Json& value);

// Describes an entry, without its time and event name.
std::string describe_entry(const audit::LogEntry& entry);

}  // namespace cordon::cli
