# aclnn-cpu: CANN's C interface on top of any library with the opconform C ABI.
set(home opnative/aclnn_cpu)
set(generated "${CMAKE_CURRENT_BINARY_DIR}/include")
include_directories(include "${generated}")
# No arithmetic happens here, so the build's time matters more than the code's.
add_compile_options($<$<CONFIG:Release>:-O1>)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")

add_library(ascendcl SHARED ledger.cpp memory.cpp runtime.cpp)
target_link_libraries(ascendcl PUBLIC Threads::Threads)
add_library(nnopbase SHARED descriptors.cpp executor.cpp kernels.cpp numbers.cpp)
target_link_libraries(nnopbase PUBLIC ascendcl PRIVATE ${CMAKE_DL_LIBS})

# Writes the headers of a library from the ACLNN_ macros in its source (see api.h). The source
# includes them all, so the compiler checks each prototype against its definition.
function(add_operators library source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX REPLACE "[ \n]+" " " text "${text}")
  set(in "const aclTensor*")
  set(start "\\(([a-z0-9_]+), ([A-Za-z0-9]+),")
  string(REGEX REPLACE "ACLNN_UNARY${start}[^)]*" "ACLNN_OP(\\1, \\2, ${in} self, aclTensor* out"
                       text "${text}")
  string(REGEX REPLACE "ACLNN_BINARY${start}[^)]*"
                       "ACLNN_OP(\\1, \\2, ${in} self, ${in} other, aclTensor* out" text "${text}")
  string(REGEX MATCHALL "ACLNN_OP\\([^)]*" entries "${text}")
  foreach(entry IN LISTS entries)
    string(REGEX MATCH "${start} (.*)" entry "${entry}")
    list(APPEND stems ${CMAKE_MATCH_1})
    string(APPEND in_${CMAKE_MATCH_1} "
ACLNN_API aclnnStatus aclnn${CMAKE_MATCH_2}GetWorkspaceSize(
    ${CMAKE_MATCH_3},
    uint64_t* workspaceSize, aclOpExecutor** executor);
ACLNN_API aclnnStatus aclnn${CMAKE_MATCH_2}(
    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);
")
  endforeach()
  list(REMOVE_DUPLICATES stems)
  foreach(stem IN LISTS stems)
    set(prototypes "${in_${stem}}")
    configure_file(api.h.in "${generated}/aclnnop/aclnn_${stem}.h" @ONLY)
    install(FILES "${generated}/aclnnop/aclnn_${stem}.h" DESTINATION ${home}/include/aclnnop)
    string(APPEND includes "#include \"aclnnop/aclnn_${stem}.h\"\n")
  endforeach()
  file(CONFIGURE OUTPUT "${generated}/${library}.h" CONTENT "${includes}")
  add_library(${library} SHARED ${source})
  target_link_libraries(${library} PRIVATE nnopbase)
endfunction()

add_operators(opapi_math ops_math.cpp)
add_operators(opapi_nn ops_nn.cpp)

set(libraries ascendcl nnopbase opapi_math opapi_nn)
set_target_properties(${libraries} PROPERTIES SUFFIX .so)
install(TARGETS ${libraries} LIBRARY DESTINATION ${home}/lib64)
install(DIRECTORY include/ DESTINATION ${home}/include)
