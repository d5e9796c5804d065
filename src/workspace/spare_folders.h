// To rename a folder, the guest first moves its content into a spare one beside it. If the sandbox
// is killed meanwhile, the content is left in two halves.
#pragma once

#include "workspace/scan.h"

namespace cordon {

bool is_spare_folder(std::string_view path);

// Puts the halves in an overlay's upper layer together again.
void mend_spare_folders(FdRef upper, const PathSet& spares);

}  // namespace cordon
