# The interpreter runs inside a sandbox, so its text is built in.
set(interpreter_file ${CMAKE_CURRENT_LIST_DIR}/interpreter.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${interpreter_file})
file(READ ${interpreter_file} interpreter)
file(CONFIGURE OUTPUT interpreter.cc @ONLY CONTENT [[
#include <string_view>
namespace cordon::serve {
std::string_view interpreter_source() { return R"source(@interpreter@)source"; }
}
]])

add_layer(serve mcp gateway)
target_sources(serve PRIVATE ${CMAKE_BINARY_DIR}/interpreter.cc)
if(NOT CORDON_SANITIZE)
  add_program(cordon-serve libexec/cordon serve serve ${dynamic_flags})
  add_dependencies(cordon cordon-serve)
endif()
