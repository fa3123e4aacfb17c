// Calls the copy of each check in isa_checks.cpp that was compiled for the chosen instruction set.
#include "support.h"

namespace opc {

#if defined(__x86_64__)
#define ISA_TEST(name)                                                            \
  namespace portable {                                                            \
  void check_##name();                                                            \
  }                                                                               \
  namespace avx2 {                                                                \
  void check_##name();                                                            \
  }                                                                               \
  namespace avx512 {                                                              \
  void check_##name();                                                            \
  }                                                                               \
  TEST(name) {                                                                    \
    if (std::strstr(opc_runtime_info(), "avx512")) return avx512::check_##name(); \
    if (std::strstr(opc_runtime_info(), "avx2")) return avx2::check_##name();     \
    portable::check_##name();                                                     \
  }
#else
#define ISA_TEST(name) \
  namespace portable { \
  void check_##name(); \
  }                    \
  TEST(name) { portable::check_##name(); }
#endif

ISA_TEST(vectors)
ISA_TEST(conversions)
ISA_TEST(broadcasting_and_mixed_dtypes)
ISA_TEST(bool_operands_and_parameters)

}  // namespace opc
