# The SPANK plugin, and the command that prints a node's gres.conf. docs/slurm.md explains them.
find_path(SLURM_INCLUDE_DIR slurm/spank.h REQUIRED DOC "The headers of the Slurm release that will load the plugin")

# What needs nothing of Slurm's.
add_library(gb_slurm STATIC cards.cpp gres_detail.cpp)
target_link_libraries(gb_slurm PUBLIC gb_session gb_nvidia)

# It is linked to no library of Slurm's: the program that loads it provides those functions.
add_library(gpubudget-spank MODULE allocation.cpp plugin.cpp step.cpp task_environment.cpp)
target_include_directories(gpubudget-spank SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
target_link_libraries(gpubudget-spank PRIVATE gb_slurm gb_cgroups ${CMAKE_DL_LIBS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Every srun and every step loads it, and a shared C++ runtime would take longer to load than the plugin.
target_link_options(gpubudget-spank PRIVATE -static-libstdc++ LINKER:--version-script=${exports})
set(plugin_dir ${CMAKE_INSTALL_LIBDIR}/gpubudget)
set_target_properties(gpubudget-spank PROPERTIES PREFIX "" OUTPUT_NAME spank_gpubudget LINK_DEPENDS ${exports}
                                                 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${plugin_dir})

add_executable(gpubudget-gres gres_main.cpp)
target_link_libraries(gpubudget-gres PRIVATE gb_slurm CLI11::CLI11)

install(TARGETS gpubudget-spank LIBRARY DESTINATION ${plugin_dir} COMPONENT slurm)
install(TARGETS gpubudget-gres COMPONENT slurm)
install(FILES gpubudget-gres.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 COMPONENT slurm)
install(CODE "set(relative_libdir [[${CMAKE_INSTALL_LIBDIR}]])
              set(relative_datadir [[${CMAKE_INSTALL_DATADIR}]])" COMPONENT slurm)
install(SCRIPT install.cmake COMPONENT slurm)
