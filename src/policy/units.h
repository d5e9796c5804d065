// Sizes, durations and counts as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace cordon::policy {

// "512M", "512 MB", "2GiB", "1.5g" or a number of bytes. Every unit is a power of 1,024.
uint64_t parse_size(std::string_view text);
std::string format_size(uint64_t bytes);

// "90s", "5m", "1h30m", "500ms" or a number of seconds.
std::chrono::milliseconds parse_duration(std::string_view text);
std::string format_duration(std::chrono::milliseconds duration);

// "2" or "0.5", in thousandths of a processor.
uint64_t parse_cpus(std::string_view text);
std::string format_cpus(uint64_t thousandths);

uint64_t parse_process_count(std::string_view text);

}  // namespace cordon::policy
