#pragma once

#include <cstddef>
#include <cstdint>

// The Python module's tuning constants and bounds.

namespace tarry::python {

// Calls

/// Freed tensor objects that are kept for reuse.
/// Unit: objects. Reasoned: most tensors are temporaries of one expression, which frees far fewer than this.
inline constexpr std::size_t kSpareTensors = 64;

/// The same for the records of views, and of their families.
/// Unit: objects of each kind. Reasoned: as above, and only some temporaries are views.
inline constexpr std::size_t kSpareViewRecords = 32;

/// Entries in each of the direct-mapped caches of lines and of links to callers. A miss costs time only.
/// Unit: entries. Reasoned: a model's step has hundreds of tensor calls in its source, so few collide.
inline constexpr std::size_t kCallSiteCacheSize = 4096;

/// File names that are kept for good. Those such as "<expression 12>" stop first, since a program may make
/// one for each request. Unit: bytes. Reasoned: tens of thousands of paths, which is more files than a
/// program has.
inline constexpr std::size_t kMaxFileNameBytes = 4 << 20;
inline constexpr std::size_t kMaxGeneratedNameBytes = 1 << 20;

/// The most callers that an op may be asked to note.
/// Unit: frames. Reasoned: a chain is built on the stack, and a longer one is no use in a line of a report.
inline constexpr int kMaxCallerDepth = 16;

// Capture

/// A function that reaches more objects, or a larger NumPy array, is not captured.
/// Unit: objects, and bytes. Reasoned: each replay checks them all, which would cost more than the function.
inline constexpr std::size_t kMaxSurveyedObjects = 200'000;
inline constexpr std::size_t kMaxGuardedArrayBytes = 1 << 20;

/// Strings and container types among its arguments that a captured function remembers.
/// Unit: entries. Reasoned: it bounds memory when each call has a new string. A forgotten one records again.
inline constexpr std::ptrdiff_t kMaxNumberedArguments = 4096;

/// A replay with no more tensor arguments and guard registers than these allocates nothing for them.
/// Unit: arguments, and registers. Reasoned: only a small function is quick enough for `malloc` to show.
inline constexpr std::size_t kInlineArguments = 16;
inline constexpr std::size_t kInlineRegisters = 64;

/// Up to this many objects are checked for being distinct pair by pair, and more by sorting.
/// Unit: objects. Reasoned: 66 comparisons of pointers cost about as much as an allocation and a sort.
inline constexpr std::size_t kMaxPairwiseObjects = 12;

// Ctrl-C

/// A flush starts to count presses after this long, which takes two `sigaction` calls.
/// Unit: milliseconds. Reasoned: nobody presses twice sooner, and short flushes then pay nothing.
inline constexpr std::int64_t kLongFlushMilliseconds = 50;

/// How often a wait for `eval_async` looks for signals.
/// Unit: seconds. Reasoned: a person notices no delay, and the thread still sleeps nearly all the time.
inline constexpr double kSignalPollSeconds = 0.02;

}  // namespace tarry::python
