add_layer(backend/vm/files confine Threads::Threads)

if(NOT CORDON_SANITIZE)
  add_program(cordon-vm-files libexec/cordon backend/vm/files files ${static_flags})
  add_program(cordon-vm-init libexec/cordon backend/vm/init backend ${static_flags})
  add_program(cordon-vm-pack libexec/cordon backend/vm/pack "sys;LibArchive::LibArchive" -pie)

  add_library(cordon-vm-preload MODULE src/backend/vm/preload/main.cc)
  target_compile_options(cordon-vm-preload PRIVATE -U_FORTIFY_SOURCE)
  target_link_options(cordon-vm-preload PRIVATE -Wl,--as-needed,-z,relro,-z,now)
  set_target_properties(cordon-vm-preload PROPERTIES
                        PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/libexec/cordon)
  install(TARGETS cordon-vm-preload DESTINATION libexec/cordon)
  add_dependencies(cordon cordon-vm-files cordon-vm-init cordon-vm-pack cordon-vm-preload)
endif()
