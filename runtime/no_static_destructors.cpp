// A process may exit while its other threads are still recording, compiling or running kernels. So no static
// object in this library, LLVM's included, is ever destroyed: the linker sends their registrations here.

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker sets the name.
extern "C" int __wrap___cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}
