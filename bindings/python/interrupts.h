#pragma once

// Python sees Ctrl-C only once a flush has ended. One that is stopped sooner cannot be taken up again, since
// it has spent its inputs; so that takes a second Ctrl-C.

namespace tarry::python {

/// Called between kernels, without the GIL.
bool is_interrupted_twice() noexcept;
/// Called when the flush is over.
void stop_counting_interrupts() noexcept;

}  // namespace tarry::python
