// Changes beneath a directory, as inotify reports them.
#pragma once

#include <functional>
#include <string>

#include "protocol/file_work.h"

namespace cordon::guest {

// Runs until the directory is removed. Throws if the inotify queue overflows.
void watch_directory(const std::string& path, bool is_recursive,
                     const std::function<void(const protocol::FileEvent& event)>& report);

}  // namespace cordon::guest
