#include "common/program.h"
#include "llama/llama.h"

using namespace examples;

int main(int argc, char** argv) {
  return run_program(argc, argv, Task::Generate, [](const Arguments& arguments) {
    print_generation(Llama(arguments.checkpoint, arguments.int8_activations), arguments);
  });
}
