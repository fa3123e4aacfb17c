// A few check macros, and tensors and calls that own their memory.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "core/plan.h"

namespace opc::test {

int add_test(const char* name, void (*body)());
[[noreturn]] void check_failed(const char* file, int line, const std::string& what);

#define TEST(name)                                                                  \
  static void name();                                                               \
  [[maybe_unused]] static const int name##_id = ::opc::test::add_test(#name, name); \
  static void name()

#define CHECK(...) \
  ((__VA_ARGS__) ? void() : ::opc::test::check_failed(__FILE__, __LINE__, #__VA_ARGS__))

// Checks a call's status, and that the library's message holds `text`.
#define CHECK_FAILS(call, status, text)                      \
  ((call) == (status) && std::strstr(opc_last_error(), text) \
       ? void()                                              \
       : ::opc::test::check_failed(__FILE__, __LINE__,       \
                                   #call " said: " + std::string(opc_last_error())))

using Dims = std::vector<int64_t>;

// Which end of a tensor touches an inaccessible page.
enum class Guard { kAfter, kBefore };

// Pages are mapped lazily, so a huge stride costs nothing.
class Tensor {
 public:
  Tensor(DType dtype, Dims shape, Dims strides = {}, Guard guard = Guard::kAfter);
  Tensor(DType dtype, Dims shape, Dims strides, const std::vector<double>& values);
  Tensor();  // an output to be inferred
  Tensor(const Tensor&) = delete;
  ~Tensor();

  int64_t count() const;
  char* at(int64_t index) const;  // in row-major order
  double get(int64_t index) const;
  void set(int64_t index, double value);
  Tensor& fill(int seed);  // with quarters from -2 to 2, which every float type holds
  std::string bytes() const;
  std::vector<double> values() const;
  Dims shape() const { return Dims(abi.shape, abi.shape + abi.ndim); }

  OpcTensor abi = {};

 private:
  Dims shape_, strides_;
  char* mapping_ = nullptr;
  size_t mapped_ = 0;
};

// A call through the C ABI, with the default attributes until some are set.
class Call {
 public:
  Call(const char* op, const std::vector<Tensor*>& inputs, const std::vector<Tensor*>& outputs);
  Call(const Call&) = delete;
  ~Call() { opc_release(executor); }

  OpcValue& attr(const char* name);
  Call& set(const char* name, double value);  // a number, of the attribute's own type
  Call& set_list(const char* name, std::vector<double> values);
  OpcStatus plan();
  OpcStatus run();  // plans first, and passes a workspace of exactly the size asked for

  OpcCall abi = {};
  OpcExecutor* executor = nullptr;
  uint64_t workspace_size = 0;

 private:
  std::vector<OpcTensor*> inputs_, outputs_;
  std::vector<OpcValue> attrs_;
  std::map<std::string, std::vector<double>> lists_;
};

// Runs a planner that the library does not have, such as one written in a test. It throws Error.
void run_planner(void (*planner)(Plan&), const std::vector<Tensor*>& inputs,
                 const std::vector<Tensor*>& outputs);

}  // namespace opc::test
