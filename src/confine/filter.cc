#include "confine/filter.h"

namespace cordon::confine {

Fd load_filters(protocol::FilterChoice choice, bool is_single_id_root, bool shares_host) {
  if (is_single_id_root && !choice.intercept_chowns) load_filter(ownerless_program());
  if (shares_host) load_filter(shared_host_program());
  if (!choice.has_listener()) {
    load_filter(filter_program(choice));
    return {};
  }
  try {
    return load_filter_with_listener(filter_program(choice));
  } catch (const Error& error) {
    if (error.code() != EBUSY) throw;
    throw ListenerRefused("an outer sandbox holds the one seccomp listener that renames need");
  }
}

}  // namespace cordon::confine
