# aclnn-cpu: CANN's C interface on top of any library with the opconform C ABI.
set(home opnative/aclnn_cpu)
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
include_directories(include)
# No arithmetic happens here, so the build's time matters more than the code's.
add_compile_options($<$<CONFIG:Release>:-O1>)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")

add_library(ascendcl SHARED chip.cpp ledger.cpp memory.cpp mishaps.cpp runtime.cpp)
target_link_libraries(ascendcl PUBLIC Threads::Threads)
add_library(nnopbase SHARED descriptors.cpp executor.cpp kernels.cpp numbers.cpp restrictions.cpp)
target_link_libraries(nnopbase PUBLIC ascendcl PRIVATE ${CMAKE_DL_LIBS})

# The operator functions come from their records. Any Python module may bear on those, so the
# generator runs in every build, and touches only the files whose text changes.
add_custom_target(
  aclnn_functions
  COMMAND ${OPCONFORM_PYTHON} "${PROJECT_SOURCE_DIR}/tools/aclnn_stand_in.py" "${generated}"
  BYPRODUCTS "${generated}/opapi_math.h" "${generated}/opapi_math.cpp"
             "${generated}/opapi_nn.h" "${generated}/opapi_nn.cpp"
  COMMENT "Generating the aclnn functions"
  VERBATIM)
foreach(part IN ITEMS math nn)
  add_library(opapi_${part} SHARED ops_${part}.cpp "${generated}/opapi_${part}.cpp")
  add_dependencies(opapi_${part} aclnn_functions)
  target_include_directories(opapi_${part} PRIVATE . "${generated}")
  target_link_libraries(opapi_${part} PRIVATE nnopbase)
endforeach()

set(libraries ascendcl nnopbase opapi_math opapi_nn)
set_target_properties(${libraries} PROPERTIES SUFFIX .so)
install(TARGETS ${libraries} LIBRARY DESTINATION ${home}/lib64)
install(DIRECTORY include/ "${generated}/aclnnop" DESTINATION ${home}/include)
