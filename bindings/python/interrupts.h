#pragma once

// Python sees Ctrl-C only once a flush has ended. A flush that is stopped sooner cannot be resumed, since it
// may have overwritten its donated inputs, so stopping one takes a second Ctrl-C.

namespace tarry::python {

/// Called between kernels, without the GIL.
bool is_interrupted_twice() noexcept;
/// Called when the flush is over.
void stop_counting_interrupts() noexcept;

}  // namespace tarry::python
