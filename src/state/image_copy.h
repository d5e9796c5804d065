// Whole copies of an image, for container engines, which cannot be given an overlay.
#pragma once

#include <string>

#include "image/stack.h"

namespace cordon::state {

// Copies what the stack has at `path` to `name`, with the modes as they are stored.
void copy_stack(const image::Stack& stack, std::string_view path, FdRef to, const std::string& name,
                Owner owner);

// Makes the read-only copy at `root` that all sandboxes share, unless it exists.
void prepare_shared_copy(const std::vector<image::Layer>& layers, const std::string& root);

// In these three, `storage` is the directory of the sandbox's upper layer. While the sandbox has a
// writable copy, in a directory beside that one, the copy has the latest changes.

// Makes that copy, with the changes so far, unless it exists.
void prepare_writable_copy(const std::vector<image::Layer>& layers, const std::string& storage,
                           Owner owner);
// Brings the copy's changes into the upper layer, if there is a copy. An interrupted call can be
// repeated.
void fold_writable_copy(const std::vector<image::Layer>& layers, const std::string& storage);
// Folds the copy, and removes it.
void leave_writable_copy(const std::vector<image::Layer>& layers, const std::string& storage);

}  // namespace cordon::state
