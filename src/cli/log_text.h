// Entries of an audit log in words. Nothing here is safe on a terminal yet.
#pragma once

#include <string>

#include "audit/entry.h"

namespace cordon {

// Whether every entry has that field.
bool is_envelope(std::string_view key);
std::string value_text(const LogEntry::Value& value);

// Without its time and event.
std::string describe_entry(const LogEntry& entry);

}  // namespace cordon
