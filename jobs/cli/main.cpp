#include "drover/jobs/cli/program.h"

int main(int argc, char** argv) {
  return drover::run_program(argc, argv);
}
