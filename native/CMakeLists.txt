cmake_minimum_required(VERSION 3.18)
project(opconform LANGUAGES NONE)

# pip still installs the harness where there is no compiler. An error in compiling stops it.
if(SKBUILD)
  include(CheckLanguage)
  check_language(CXX)
  if(NOT CMAKE_CXX_COMPILER)
    unset(CMAKE_CXX_COMPILER CACHE) # or the next install would not look again
    message(WARNING "No C++ compiler works here, so the bundled kernels are left out.")
    return()
  endif()
endif()
enable_language(CXX)

option(OPCONFORM_TESTS "Build the C++ unit tests" OFF)
option(OPCONFORM_WERROR "Treat warnings as errors" OFF)
option(OPCONFORM_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(OPCONFORM_EMULATE_AVX512 "For tests: run the 16-lane kernels on AVX2 instructions" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could carry code from one instruction set into another.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
find_package(Threads REQUIRED)

# Every rounding is the one that the source asks for, and signed integers wrap. The two other
# maths flags change no value: they say that nobody reads errno or the exception flags.
add_compile_options(-Wall -Wextra -ffp-contract=off -fwrapv -fno-math-errno -fno-trapping-math)
# A short loop that straddles two cache lines can take twice as long.
add_compile_options(-falign-loops=64)
include_directories(include src)
if(OPCONFORM_WERROR)
  add_compile_options(-Werror)
endif()
if(OPCONFORM_SANITIZE)
  add_compile_options(-g1 -O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS src/core/*.cpp)
file(GLOB isa_sources CONFIGURE_DEPENDS src/isa/*.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)

# Each kernel file defines one function (OPC_KERNELS), and a generated file calls them all.
foreach(source IN LISTS kernel_sources)
  file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}/src/kernels" "${source}")
  string(MAKE_C_IDENTIFIER "define_${name}" function)
  set_property(SOURCE "${source}" PROPERTY COMPILE_DEFINITIONS OPC_DEFINE_KERNELS=${function})
  # Kernels are vectorised by hand, so -O3 would only lengthen the build.
  set_property(SOURCE "${source}" PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  # On x86-64, GCC interleaves independent chains of arithmetic only if it is asked to.
  set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS
               $<$<CXX_COMPILER_ID:GNU>:-fschedule-insns> $<$<CXX_COMPILER_ID:GNU>:-fsched-pressure>)
  string(APPEND declarations "void ${function}(Registry&);\n")
  string(APPEND calls "  ${function}(ops);\n")
endforeach()
file(CONFIGURE OUTPUT define_all.cpp CONTENT [[
namespace opc {
class Registry;
namespace OPC_ISA {
@declarations@
void define_all(Registry& ops) {
@calls@}
}
}
]] @ONLY)

add_library(core OBJECT ${core_sources})
set(objects $<TARGET_OBJECTS:core>)
set(isas "")

# The project's own code has a namespace for each instruction set. Inline functions from elsewhere,
# such as std::vector's, are merged by the linker, which keeps the first copy. So the objects are
# listed from the plainest set to the widest: no caller gets a copy wider than its own.
macro(add_isa name bytes)
  add_library(${name}_options INTERFACE)
  target_compile_definitions(${name}_options INTERFACE OPC_ISA=${name} OPC_VECTOR_BYTES=${bytes})
  target_compile_options(${name}_options INTERFACE ${ARGN})
  add_library(${name} OBJECT ${isa_sources} ${kernel_sources} "${PROJECT_BINARY_DIR}/define_all.cpp")
  target_link_libraries(${name} PRIVATE ${name}_options)
  list(APPEND objects $<TARGET_OBJECTS:${name}>)
  list(APPEND isas ${name})
endmacro()

add_isa(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  target_compile_definitions(core PRIVATE OPC_HAS_X86_KERNELS)
  add_isa(avx2 32 ${avx2_flags})
  if(OPCONFORM_EMULATE_AVX512)
    set_property(SOURCE src/core/runtime.cpp PROPERTY COMPILE_DEFINITIONS OPC_EMULATE_AVX512)
    add_isa(avx512 64 ${avx2_flags} -DOPC_EMULATE_AVX512 -Wno-psabi)
    target_include_directories(avx512_options INTERFACE tests)
  else()
    # GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
    add_isa(avx512 64 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl
            "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized$<SEMICOLON>-Wno-maybe-uninitialized>")
  endif()
endif()

add_library(opconform SHARED ${objects})
target_link_libraries(opconform PRIVATE Threads::Threads)
set_target_properties(opconform PROPERTIES SUFFIX .so)
if(NOT APPLE)
  # Worker threads outlive dlclose(), so their code must too. Only the C ABI is exported.
  target_link_options(opconform PRIVATE LINKER:-z,nodelete
                      "LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/exports.map")
endif()

# Runs the project's own Python from the sources: `COMMAND ${OPCONFORM_PYTHON} script.py`.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
get_filename_component(root "${PROJECT_SOURCE_DIR}" DIRECTORY)
# Through a link, since pip's isolated build takes an earlier editable install's folders off the path.
set(link "${PROJECT_BINARY_DIR}/sources")
file(MAKE_DIRECTORY "${link}")
foreach(folder IN ITEMS reference native conformance)
  file(CREATE_LINK "${root}/${folder}" "${link}/${folder}" SYMBOLIC)
endforeach()
set(python_path "${link}/reference:${link}/native:${link}/conformance")
if(NOT "$ENV{PYTHONPATH}" STREQUAL "")
  string(APPEND python_path ":$ENV{PYTHONPATH}") # how pip provides the build's requirements
endif()
set(OPCONFORM_PYTHON "${CMAKE_COMMAND}" -E env "PYTHONPATH=${python_path}" "${Python_EXECUTABLE}" -B)

install(TARGETS opconform LIBRARY DESTINATION opnative/lib)
install(FILES include/opconform.h DESTINATION opnative/include)
add_subdirectory(src/aclnn)

# The stubs of opnative.nd and opnative.sym come from the library, so Python must be able to load it.
if(NOT CMAKE_CROSSCOMPILING AND NOT OPCONFORM_SANITIZE)
  if(SKBUILD_STATE STREQUAL "editable")
    set(package "${PROJECT_SOURCE_DIR}/opnative") # type checkers look beside the sources
  else()
    set(package "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/opnative")
  endif()
  install(CODE "
    set(python [==[${OPCONFORM_PYTHON}]==])
    execute_process(
      COMMAND \${python} -m opnative stubs
              --library [==[$<TARGET_FILE:opconform>]==] --output \"${package}\"
      RESULT_VARIABLE failed OUTPUT_QUIET)
    if(failed)
      message(WARNING \"The library cannot be loaded here, so its type stubs are left out.\")
    endif()")
endif()

if(OPCONFORM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
