// The self-describing registry. A kernel file declares its operators through it.
#pragma once

#include <vector>

#include "core/dtype.h"
#include "opconform.h"

namespace opc {

class Plan;
using Planner = void (*)(Plan&);

// An attribute's type and default. The constructors are implicit, so a literal stands for one.
struct Default {
  int32_t type;
  OpcValue value = {};

  Default(double number);
  Default(int number);
  Default(bool flag);
  Default(const char* text);
  Default(DType dtype);
  static Default ints(const int64_t* values = nullptr, int count = 0);  // static storage
  static Default required(int32_t type);                                // an OPC_VALUE_ constant
};

// One operator. All text must have static storage; it becomes the docstring and the docs page.
class Op {
 public:
  Op(const char* name, const char* summary);

  Op& input(const char* name, const char* description, uint32_t flags = 0);
  Op& output(const char* name, const char* description, uint32_t flags = 0,
             const char* updates = nullptr);
  Op& attr(const char* name, const Default& value, const char* description,
           const char* choices = nullptr);
  Op& count_attr(const char* name);  // the attribute that is 0 or the length of the lists
  Op& contract(const char* name);    // the reference operator, where its name differs
  Op& elementwise();                 // an output may be the very same view as an input
  Op& coded();                       // its planner deals with the dtypes of kCoded
  void plan(Planner function);       // ends the declaration

  const OpcOpInfo& info() const { return info_; }
  Planner planner() const { return planner_; }
  bool takes_coded() const { return takes_coded_; }

 private:
  OpcOpInfo info_ = {};
  Planner planner_ = nullptr;
  bool takes_coded_ = false;
  std::vector<OpcTensorInfo> inputs_, outputs_;
  std::vector<OpcAttrInfo> attrs_;
};

class Registry {
 public:
  Op& add(const char* name, const char* summary);
  void sort();  // by name, so that an operator's index does not depend on the file that holds it
  int size() const { return int(ops_.size()); }
  const Op& operator[](int index) const { return *ops_[index]; }

 private:
  // Never freed: descriptions must outlive every caller, even those that run during exit.
  std::vector<Op*> ops_;
};

}  // namespace opc
