if(NOT CORDON_SANITIZE)
  add_program(cordon-agent-start libexec/cordon guest/agent_start sys ${static_flags})

  # It must need nothing but the C library.
  add_library(cordon-agent-preload MODULE src/guest/agent_preload/main.cc)
  target_compile_options(cordon-agent-preload PRIVATE -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -fno-exceptions -fPIC)
  target_link_options(cordon-agent-preload PRIVATE -Wl,--as-needed,-z,relro,-z,now,-Bsymbolic)
  set_target_properties(cordon-agent-preload PROPERTIES
                        PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/libexec/cordon)
  install(TARGETS cordon-agent-preload DESTINATION libexec/cordon)
  add_dependencies(cordon cordon-agent-start cordon-agent-preload)
endif()
