// Each merge first compares a run with the mirror image of its neighbour, so that every comparison puts the
// lesser key first. Comparisons with a key past the end then change nothing, and are left out.

#include "kernels/cpu/microkernels/sorting_network.h"

#include "kernels/cpu/jit/access.h"
#include "kernels/cpu/jit/shared_code.h"

namespace tarry::cpu {
namespace {

/// Compare-exchange: each lane is paired with lane `lane ^ bits`, and the lower of the two gets the lesser
/// key.
Reg exchange_lanes(const Reg& x, int bits) {
  std::vector<int> partners(x.lanes);
  std::vector<int> picks(x.lanes);
  for (int lane = 0; lane < x.lanes; ++lane) {
    partners[lane] = lane ^ bits;
    picks[lane] = lane < partners[lane] ? lane : x.lanes + lane;
  }
  const Reg other = pick_lanes(x, x, partners);
  return pick_lanes(lesser(x, other), greater(x, other), picks);
}

/// The steps of a merge that are within one vector, from keys `distance` apart down to neighbours.
Reg finish_merge(Reg x, int distance) {
  for (; distance > 0; distance /= 2) x = exchange_lanes(x, distance);
  return x;
}

void emit_network(Ir& ir, DType dtype) {
  const int lanes = std::min<int>(ir.set().vector_bytes / size_of(dtype), kNetworkPadding);
  const Reg zero = ir.literal(0);
  const Place keys{ir.pointer_word(TARRY_WORD_OF(NetworkWords, keys)), dtype, zero};
  const Reg count = ir.word(TARRY_WORD_OF(NetworkWords, count));
  const auto in_each_vector = [&](const auto& change) {
    ir.count(zero, count, lanes,
             [&](const Reg& first) { store(keys + first, change(load(keys + first, lanes))); });
  };
  const auto exchange_vectors = [&](const Reg& bits, bool mirrors) {
    const auto seen = [&](const Reg& x) { return mirrors ? slice(x, lanes - 1, lanes, -1) : x; };
    ir.count(zero, count, lanes, [&](const Reg& high) {
      const Reg low = high ^ bits;
      ir.branch(low < high, [&] {
        const Reg a = load(keys + low, lanes);
        const Reg b = seen(load(keys + high, lanes));
        store(keys + low, lesser(a, b));
        store(keys + high, seen(greater(a, b)));
      });
    });
  };

  in_each_vector([&](Reg x) {
    for (int run = 1; run < lanes; run *= 2) x = finish_merge(exchange_lanes(x, 2 * run - 1), run / 2);
    return x;
  });
  const Variable run = ir.variable(ir.literal(lanes));
  ir.repeat([&] { return run.get() < count; },
            [&] {
              exchange_vectors(run.get() * 2 - lanes, /*mirrors=*/true);
              const Variable distance = ir.variable(run.get() >> 1);
              ir.repeat([&] { return distance.get() >= lanes; },
                        [&] {
                          exchange_vectors(distance.get(), /*mirrors=*/false);
                          distance.set(distance.get() >> 1);
                        });
              in_each_vector([&](const Reg& x) { return finish_merge(x, lanes / 2); });
              run.set(run.get() * 2);
            });
}

}  // namespace

Entry* sorting_network(int key_bytes, const InstructionSet& set) {
  return shared_function(set, "sort", key_bytes, emit_network);
}

}  // namespace tarry::cpu
