// Runs every TEST, or those whose names contain the first argument.
#include <cstdio>

#include "support.h"

namespace opc::test {
namespace {

std::map<std::string, void (*)()>& tests() {
  static std::map<std::string, void (*)()> all;
  return all;
}

}  // namespace

int add_test(const char* name, void (*body)()) { return tests().emplace(name, body).second; }

}  // namespace opc::test

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  const std::string runtime = opc_runtime_info();
  std::printf("%s\n", runtime.c_str());
  if (runtime.find("this CPU offers only") != std::string::npos) return kSkipped;
  int ran = 0, failed = 0;
  for (const auto& [name, body] : opc::test::tests()) {
    if (argc > 1 && name.find(argv[1]) == std::string::npos) continue;
    std::printf("%s\n", name.c_str());
    std::fflush(stdout);  // so that a crash shows which test it was in
    ++ran;
    try {
      body();
    } catch (const opc::Error& error) {
      std::printf("  FAILED: %s\n", error.message.c_str());
      ++failed;
    }
  }
  std::printf("%d passed, %d failed\n", ran - failed, failed);
  return failed > 0 || ran == 0;
}
