#include "compiler/tools/smelt-opt/command.h"

int main(int argc, char** argv) { return smelt::run_main(argc, argv, smelt::opt_command("smelt-opt")); }
