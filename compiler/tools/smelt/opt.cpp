#include "compiler/tools/smelt-opt/command.h"
#include "compiler/tools/smelt/subcommand.h"

namespace smelt {
namespace {

const Subcommand kOpt(opt_command("opt"));

}  // namespace
}  // namespace smelt
