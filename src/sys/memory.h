// Keeps a long wait cheap.
#pragma once

namespace cordon {

// Gives back free heap, and unmaps the program's own code and constants. They stay in the page
// cache, so the little that is needed again costs one minor fault for each piece.
void release_idle_memory();

}  // namespace cordon
