// Everything under isa/ and kernels/ is compiled once for each instruction set, inside a namespace
// of that name. CMake defines OPC_ISA and OPC_VECTOR_BYTES.
#pragma once

#if OPC_VECTOR_BYTES == 64 && defined(OPC_EMULATE_AVX512)
#include "emulated_avx512.h"
#elif OPC_VECTOR_BYTES > 16
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// The emulated build lacks masked instructions, and takes the plain code in their place.
#if OPC_VECTOR_BYTES == 64 && !defined(OPC_EMULATE_AVX512)
#define OPC_REAL_AVX512 1
#else
#define OPC_REAL_AVX512 0
#endif

#define OPC_INLINE inline __attribute__((always_inline))
// Takes in all that it calls, and is itself neither inlined nor specialised, to keep builds short.
#if defined(__clang__)
#define OPC_ONE_COPY __attribute__((flatten, noinline))
#else
#define OPC_ONE_COPY __attribute__((flatten, noinline, noclone))
#endif

// Starts the function through which a kernel file declares its operators. The library calls it
// only once it has chosen this instruction set. A static initialiser would run on any CPU, so
// these files must have none.
#define OPC_KERNELS(registry) void OPC_DEFINE_KERNELS(::opc::Registry& registry)
