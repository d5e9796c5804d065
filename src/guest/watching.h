// Changes beneath a folder, as inotify reports them.
#pragma once

#include <functional>
#include <string>

#include "protocol/file_work.h"

namespace cordon {

// Starts the name of a file that is about to replace another. That is reported as a write.
inline constexpr std::string_view kDraftPrefix = ".cordon-draft-";

// Goes on until the folder has gone. Throws if events are lost.
void watch_folder(const std::string& path, bool is_deep,
                  const std::function<void(const FileEvent& event)>& report);

}  // namespace cordon
