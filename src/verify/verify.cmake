add_layer(verify ops)
target_link_libraries(cli PUBLIC verify)
if(NOT CORDON_SANITIZE)
  # Static, because it must run in any image.
  add_program(cordon-probe libexec/cordon verify/probe sys ${static_flags})
  add_program(cordon-tls-decoy libexec/cordon verify/tls_decoy "gateway;Threads::Threads" ${dynamic_flags})
  add_dependencies(cordon cordon-probe cordon-tls-decoy)
endif()
