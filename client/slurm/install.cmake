# Run by `cmake --install`: the line for plugstack.conf has the plugin's path, which is known only once the prefix is.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
cmake_path(APPEND prefix "${relative_libdir}" OUTPUT_VARIABLE libdir)
cmake_path(APPEND prefix "${relative_datadir}" gpubudget plugstack.conf OUTPUT_VARIABLE snippet)
message(STATUS "Installing: $ENV{DESTDIR}${snippet}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/plugstack.conf.in" "$ENV{DESTDIR}${snippet}" @ONLY NO_SOURCE_PERMISSIONS)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${snippet}")
