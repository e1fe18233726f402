add_library(gb_ledger STATIC
  ledger/admission.cpp ledger/books.cpp ledger/explain.cpp ledger/forecast.cpp ledger/queues.cpp
  ledger/spill.cpp ledger/waiting.cpp)
target_link_libraries(gb_ledger PUBLIC gb_model)

add_library(gb_config STATIC config/file.cpp config/options.cpp config/policy.cpp)
target_link_libraries(gb_config PUBLIC gb_wire PRIVATE tomlplusplus::tomlplusplus fmt::fmt)

add_library(gb_meters STATIC device/drm_meter.cpp device/meter.cpp device/nvml_meter.cpp)
target_link_libraries(gb_meters PUBLIC gb_wire PRIVATE ${CMAKE_DL_LIBS})

add_library(gb_async STATIC async/asio.cpp async/wait.cpp)
target_link_libraries(gb_async PUBLIC gb_model Boost::headers Threads::Threads)
target_compile_definitions(gb_async PUBLIC BOOST_ASIO_SEPARATE_COMPILATION BOOST_ASIO_NO_DEPRECATED)
# GCC takes a batched source for a header, and then objects to any lambda in a coroutine. And when it
# inlines only one of a coroutine frame's `new` and `delete`, it takes them for a mismatched pair.
target_compile_options(gb_async PUBLIC "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-mismatched-new-delete>")

add_library(gb_supervisor STATIC supervisor/supervisor.cpp)
target_link_libraries(gb_supervisor PUBLIC gb_wire PRIVATE PkgConfig::Systemd)

compile_schema(journal/journal.proto journal_schema)
add_library(gb_journal STATIC ${journal_schema} journal/format.cpp journal/journal.cpp)
target_link_libraries(gb_journal PUBLIC gb_schema PRIVATE ZLIB::ZLIB)

add_library(gb_device STATIC device/backing.cpp device/cuda_memory.cpp device/device.cpp device/pins.cpp)
target_link_libraries(gb_device PUBLIC gb_async gb_opencl gb_supervisor PRIVATE gb_copy ZLIB::ZLIB ${CMAKE_DL_LIBS})

add_library(gb_buffers STATIC buffers/residency.cpp buffers/store.cpp)
target_link_libraries(gb_buffers PUBLIC gb_device gb_journal gb_ledger)

add_library(gb_metrics_page STATIC metrics/page.cpp)
target_link_libraries(gb_metrics_page PUBLIC gb_model gb_schema PRIVATE fmt::fmt)

# On its own, so that no batch of sources has to compile Beast again.
add_library(gb_metrics_server STATIC metrics/server.cpp)
target_link_libraries(gb_metrics_server PUBLIC gb_async PRIVATE gb_wire spdlog::spdlog)

add_library(gb_server STATIC
  server/admission.cpp server/buffer_requests.cpp server/call.cpp server/connection.cpp server/credit.cpp
  server/credit_requests.cpp server/health.cpp server/holders.cpp server/job_requests.cpp server/jobs.cpp
  server/listener.cpp server/path_lock.cpp server/peer.cpp server/processes.cpp server/reception.cpp
  server/recovery.cpp server/refusal_log.cpp server/requests.cpp server/server.cpp server/service.cpp
  server/session.cpp server/snapshot.cpp server/survey.cpp server/transfer_requests.cpp server/users.cpp)
target_link_libraries(gb_server PUBLIC gb_buffers gb_config gb_meters gb_schema spdlog::spdlog
                                PRIVATE gb_metrics_page gb_metrics_server)

add_executable(gpubudgetd main.cpp)
target_link_libraries(gpubudgetd PRIVATE gb_server CLI11::CLI11)
install(TARGETS gpubudgetd)
