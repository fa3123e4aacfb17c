#include "chip.h"

#include <strings.h>

#include <cstdlib>

#include "status.h"

namespace aclcpu {
namespace {

struct Model {
  Chip chip;
  const char *name, *soc;
};

const Model& model() {
  static const Model kModels[] = {{kNoChip, "", "CPU stand-in"},
                                  {k910, "910", "Ascend910"},
                                  {k310P, "310P", "Ascend310P3"},
                                  {kA2, "A2", "Ascend910B3"},
                                  {k950, "950", "Ascend950PR"}};
  const char* name = std::getenv("OPCONFORM_ACLNN_CHIP");
  for (const Model& each : kModels) {
    if (!strcasecmp(each.name, name ? name : "")) return each;
  }
  fail(ACL_ERROR_INVALID_PARAM, "OPCONFORM_ACLNN_CHIP must be 910, 310P, A2 or 950, not %s", name);
}

}  // namespace

Chip chip() { return model().chip; }

const char* soc_name() { return model().soc; }

}  // namespace aclcpu
