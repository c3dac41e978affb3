#include "common/program.h"
#include "gpt2/gpt2.h"

using namespace examples;

int main(int argc, char** argv) {
  return run_program(argc, argv, Task::Generate, [](const Arguments& arguments) {
    print_generation(Gpt2(arguments.checkpoint), arguments);
  });
}
