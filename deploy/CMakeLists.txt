# The unit names the daemon's path, which is known only once the prefix is: at install time.
install(CODE "
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE bindir)
  cmake_path(APPEND bindir \"${CMAKE_INSTALL_BINDIR}\")
  configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/gpubudgetd.service.in\"
                 \"${CMAKE_CURRENT_BINARY_DIR}/gpubudgetd.service\" @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpubudgetd.service DESTINATION lib/systemd/system)
install(FILES gpubudget.sysusers DESTINATION lib/sysusers.d RENAME gpubudget.conf)
install(FILES gpubudget.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/gpubudget)
