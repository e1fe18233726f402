add_suite(monitoring-tests SOURCES metrics_page_test.cpp top_view_test.cpp LIBRARIES gb_layout gb_reports)

set(name ARealPrometheusScrapesTheDaemonAndAnswersEveryDashboardQuery)
add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/prometheus_test.py
                              ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/fakes)
set_tests_properties(${name} PROPERTIES TIMEOUT 300)
