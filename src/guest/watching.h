// Changes beneath a directory, as inotify reports them.
#pragma once

#include <functional>
#include <string>

#include "protocol/file_work.h"
#include "sys/fd.h"

namespace cordon::guest {

// Runs until the directory is removed or `requests` ends. For each byte of `requests`, it reports
// the events so far and then `ready`. Throws if the inotify queue overflows.
void watch_directory(const std::string& path, bool is_recursive, FdRef requests,
                     const std::function<void(const protocol::FileEvent& event)>& report);

}  // namespace cordon::guest
