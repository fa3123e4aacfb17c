// Runs hardtanh_grad on the files of `opconform gen-data`, as a board without Python would. It
// uses nothing but the public header and the shared library.
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "opconform.h"

namespace {

int complain(const std::string& message) {
  std::fprintf(stderr, "run_golden: %s\n", message.c_str());
  return 1;
}

bool read(const std::string& path, std::vector<char>& bytes) {
  std::ifstream file(path, std::ios::binary);
  bytes.assign(std::istreambuf_iterator<char>(file), {});
  return file.is_open();
}

OpcDType parse_dtype(const std::string& name) {
  if (name == "float32") return {OPC_FLOAT, 32, 1};
  if (name == "float16") return {OPC_FLOAT, 16, 1};
  if (name == "bfloat16") return {OPC_BFLOAT, 16, 1};
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const OpcDType dtype = parse_dtype(argc == 3 ? argv[2] : "");
  if (!dtype.bits) return complain("usage: run_golden FOLDER float32|float16|bfloat16");
  const std::string folder = argv[1] + std::string("/");
  std::vector<char> result, grad;
  if (!read(folder + "input_0_result.bin", result) || !read(folder + "input_1_grad.bin", grad)) {
    return complain(folder + " lacks the files that gen-data writes for hardtanh_grad");
  }
  if (grad.size() != result.size()) return complain("the two inputs differ in size");

  // The files are dense and the operator is elementwise, so any shape can be treated as flat.
  std::vector<char> y(result.size());
  int64_t count = int64_t(y.size()) * 8 / dtype.bits;
  const auto tensor = [&](std::vector<char>& bytes) {
    return OpcTensor{bytes.data(), OPC_DEVICE_CPU, 0, 1, dtype, &count, nullptr, 0};
  };
  OpcTensor tensors[] = {tensor(result), tensor(grad), tensor(y)};
  OpcTensor* const pointers[] = {&tensors[0], &tensors[1], &tensors[2]};
  int32_t op = 0;
  while (opc_op_info(op) && std::strcmp(opc_op_info(op)->name, "hardtanh_grad")) ++op;
  const OpcOpInfo* info = opc_op_info(op);
  if (!info) return complain("the library has no hardtanh_grad");
  const OpcValue attrs[] = {info->attrs[0].default_value, info->attrs[1].default_value};
  const OpcCall call = {op, 2, 1, 2, pointers, pointers + 2, attrs};

  uint64_t size = 0;
  OpcExecutor* executor = nullptr;
  if (opc_plan(&call, &size, &executor)) return complain(opc_last_error());
  std::vector<char> memory(size + 64);
  void* workspace = memory.data();
  size_t room = memory.size();
  const OpcStatus status = opc_run(executor, &call, std::align(64, size, workspace, room), size);
  opc_release(executor);
  if (status) return complain(opc_last_error());

  std::ofstream output(folder + "output_0_y.bin", std::ios::binary);
  if (!output.write(y.data(), y.size()).flush()) return complain("cannot write output_0_y.bin");
  std::printf("wrote %lld elements to %soutput_0_y.bin\n", static_cast<long long>(count),
              folder.c_str());
  return 0;
}
