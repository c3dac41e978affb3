#pragma once

#include <cstdint>

// A stand-in for the CUDA driver, NVRTC and cuBLASLt in one library, which runs kernels' source on the host.
// It shows that they compute the right thing within the rules. It says nothing of their speed.
//
// These are the controls that it has beyond CUDA's own calls.

extern "C" {

/// How often a function of the driver or of cuBLASLt has been called.
std::int64_t simulator_calls(const char* function);

/// Makes the next call of this function do nothing and return `status`.
void simulator_fail_next(const char* function, int status);

/// Makes a stream say that it is being captured into a graph.
void simulator_set_capturing(void* stream, bool capturing);

/// Brings the devices back after a kernel's fault, which no real driver can.
void simulator_recover();
}
