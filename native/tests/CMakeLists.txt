# The unit tests link the library's objects, to reach what the shared library hides. As there, the
# objects are listed from the plainest instruction set to the widest.
add_library(support OBJECT support.cpp)
target_link_libraries(support PRIVATE portable_options)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.cpp)
add_library(cases OBJECT main.cpp ${test_sources})
target_compile_options(cases PRIVATE -O1)
set(test_objects $<TARGET_OBJECTS:cases> $<TARGET_OBJECTS:support> $<TARGET_OBJECTS:core>)
foreach(isa IN LISTS isas)
  add_library(${isa}_checks OBJECT isa_checks.cpp)
  target_link_libraries(${isa}_checks PRIVATE ${isa}_options)
  target_compile_options(${isa}_checks PRIVATE -O1)
  list(APPEND test_objects $<TARGET_OBJECTS:${isa}> $<TARGET_OBJECTS:${isa}_checks>)

  add_test(NAME unit_${isa} COMMAND unit_tests)
  set_tests_properties(unit_${isa} PROPERTIES ENVIRONMENT OPCONFORM_ISA=${isa} SKIP_RETURN_CODE 77)
endforeach()
add_executable(unit_tests ${test_objects})
target_link_libraries(unit_tests PRIVATE Threads::Threads)

add_executable(run_golden run_golden.cpp)
target_link_libraries(run_golden PRIVATE opconform)

add_library(latency_main OBJECT "${PROJECT_SOURCE_DIR}/../benchmarks/latency.cpp")
target_include_directories(latency_main PRIVATE .)
add_executable(latency $<TARGET_OBJECTS:latency_main> $<TARGET_OBJECTS:support> ${objects})
target_link_libraries(latency PRIVATE Threads::Threads)

# A setting that cannot be used must come back from opc_plan as a message.
foreach(setting OPCONFORM_ISA=sse9 OPCONFORM_THREADS=0 OPCONFORM_THREADS=two)
  string(REPLACE "=" " is '" message "${setting}")
  add_test(NAME refuses_${setting} COMMAND latency)
  set_tests_properties(refuses_${setting} PROPERTIES ENVIRONMENT ${setting}
                       PASS_REGULAR_EXPRESSION "status 561000: ${message}', but")
endforeach()

if(TARGET avx2 AND NOT OPCONFORM_SANITIZE) # the sanitizers add initialisers of their own
  add_test(NAME no_static_initialisers
           COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJECTS=$<TARGET_OBJECTS:avx2>"
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/no_static_initialisers.cmake")
endif()
