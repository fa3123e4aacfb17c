#pragma once

#include <cfenv>
#include <cstdint>

namespace opc {

// For its lifetime: round to nearest, keep subnormals, trap nothing. Afterwards the caller has its
// own modes and exception flags back. <cfenv> alone would cost more than a small kernel.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

#if defined(__x86_64__)
  DefaultFloatEnvironment() : saved_(read()) {
    if ((saved_ & ~kFlags) != kDefault) write(kDefault);
  }
  ~DefaultFloatEnvironment() {
    if (read() != saved_) write(saved_);
  }

 private:
  static constexpr uint32_t kDefault = 0x1f80, kFlags = 0x3f;
  static uint32_t read() {
    uint32_t value;
    asm volatile("stmxcsr %0" : "=m"(value) : : "memory");
    return value;
  }
  static void write(uint32_t value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
  uint32_t saved_;
#elif defined(__aarch64__)
  DefaultFloatEnvironment() {
    asm volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control_), "=r"(status_) : : "memory");
    if (control_) asm volatile("msr fpcr, xzr" : : : "memory");
  }
  ~DefaultFloatEnvironment() {
    if (control_) asm volatile("msr fpcr, %0" : : "r"(control_) : "memory");
    asm volatile("msr fpsr, %0" : : "r"(status_) : "memory");
  }

 private:
  uint64_t control_, status_;
#else
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace opc
