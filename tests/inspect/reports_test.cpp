// What `explain` and a profile say. tests/reports reads the JSON, the DOT and the page, with others' parsers.

#include <thread>

#include "inspect/graph_rules.h"
#include "inspect/history.h"
#include "tarry/tarry.h"
#include "tests/inspect/support.h"

namespace tarry::testing {

TEST_CASE("explain runs nothing, and counts the kernels that eval then launches") {
  const Tensor x = ramp({64, 48});
  const Tensor weights = ramp({48, 32});
  fused_and_unfused([&] {
    const Tensor y = sum(tanh(matmul(exp(x), weights) + 1), 0);
    std::string text;
    const Stats looking = stats_during([&] { text = explain(y).text({.fold = false, .sources = true}); });
    CHECK(looking.flushes + looking.kernels_compiled + looking.kernels_loaded + looking.allocations == 0);
    const Stats running = stats_during([&] { eval(y); });
    CHECK(occurrences(text, "\nkernel ") == running.kernels_launched);
    CHECK(occurrences(text, "  boundary: ") >= running.kernels_launched - 1);
    CHECK(explain(y).text() == "nothing to compute\n");
  });
}

TEST_CASE("explain names each op's line and scope") {
  const Tensor x = ramp({8});
  Tensor y;
  {
    const NameScope outer("block 1");
    const NameScope inner("gate");
    y = exp(x, CallSite("model.cpp", 12));
  }
  const std::string text = explain(log(y, CallSite("model.cpp", 13))).text();
  check_has(text, "float32[8]  exp");
  check_has(text, "model.cpp:12 ");
  check_has(text, " block 1/gate\n");
  check_has(text, "model.cpp:13\n");
}

TEST_CASE("scopes change no plan") {
  const Tensor x = ramp({8});
  eval(sin(x) * 3);
  const NameScope scope("other");
  CHECK(stats_during([&] { eval(sin(x) * 3); }).plans_built == 0);
}

TEST_CASE("explain shows CUDA with no GPU, and refuses a target that is none") {
  const Tensor y = exp(ramp({8})) + 1;
  check_has(explain(y, "cuda:sm_90").text({.sources = true}), "__global__");
  check_error([&] { explain(y, "cuda:sm_x"); }, ErrorKind::Value, "cuda:sm_x");
}

TEST_CASE("explain shows each stream's pending ops") {
  const Stream other(default_device());
  const Tensor x = ramp({8});
  const Tensor here = sinh(x);
  const Tensor there = (StreamScope(other), cosh(x));
  CHECK(occurrences(explain(other).text(), "sinh") == 0);
  check_has(explain(other).text(), "cosh(%0)");
  check_has(explain().text(), "sinh(%0)");
  check_has(explain().text(), "cosh(%0)");
}

TEST_CASE("repeated layers take one line") {
  Tensor x = ramp({32, 32});
  const Tensor weights = ramp({32, 32});
  for (int layer = 0; layer < 9; ++layer) x = tanh(matmul(x, weights));
  check_has(explain(x).text(), " again, ");
  CHECK(occurrences(explain(x).text(), "\nkernel ") <= 3);
}

TEST_CASE("why_split gives the boundary between two ops, in either order") {
  const Tensor x = ramp({16, 16});
  const Tensor before = exp(x, CallSite("a.cpp", 1));
  const Report report = explain(log(abs(sort(sin(before), -1))), cos(x));
  check_has(report.why_split("a.cpp:1", "log"), "a sort or a custom op");
  CHECK(report.why_split("log", "exp") == report.why_split("a.cpp:1", "log"));
  check_has(report.why_split("abs", "log"), "they are fused");
  check_has(report.why_split("cos", "log"), "neither needs");
  check_error([&] { report.why_split("exp", "tanh"); }, ErrorKind::Value, "no op is named 'tanh'");
}

TEST_CASE("a profile adds up to the counters") {
  const Tensor x = ramp({64, 64});
  const Profile profile;
  const Stats moved = stats_during([&] {
    for (const std::int64_t rows : {64, 60, 64}) eval(matmul(x[Slice{0, rows}], x, CallSite("model.cpp", 5)));
  });
  profile.stop();
  eval(x + 1);

  double launches = 0;
  double bytes = 0;
  double operations = 0;
  for (const KernelProfile& kernel : profile.kernels()) {
    CHECK(kernel.file == "model.cpp");
    CHECK(kernel.line == 5);
    CHECK(kernel.seconds >= kernel.median_seconds);
    launches += static_cast<double>(kernel.launches);
    bytes += kernel.bytes;
    operations += kernel.operations;
  }
  CHECK(launches == moved.kernels_launched);
  CHECK(bytes == moved.bytes_moved);
  CHECK(operations == 2 * (64 + 60 + 64) * 64 * 64);
  check_has(profile.report(1).text(), "float32[60, 64]");
  check_has(profile.slowest(), "model.cpp:5 made the slowest kernel");
  check_error([&] { profile.report(3); }, ErrorKind::Index, "no flush 3");
}

TEST_CASE("a profile says why each flush happened") {
  const SettingsGuard guard;
  const Tensor x = ramp({8});
  const Profile profile;
  const auto last = [&] { return profile.report(-1).text(); };
  sum(x).item<float>(CallSite("reader.cpp", 7));
  check_has(last(), "a result was read, by item at reader.cpp:7");
  eval(exp(x, CallSite("maker.cpp", 8)));
  check_has(last(), "eval was called, after exp at maker.cpp:8");
  check_has(profile.report().why_split("sum", "exp"), "no kernel spans two flushes");

  const Tensor held = x * 2;
  Stream::current().synchronize();
  check_has(last(), "synchronised");
  const Tensor pending = x * 3;
  (StreamScope(Stream(default_device())), sin(pending));
  check_has(last(), "another stream used a result, by sin");
  capture([](const Tensor& given) { return given - 1; })(x);
  check_has(last(), "a captured function was called");
  set_queue_limits({.ops = 4});
  const Tensor chain = sin(sin(sin(sin(sin(x)))));
  check_has(last(), "bound on ops");
}

TEST_CASE("a profile says why each plan was made") {
  const SettingsGuard guard;
  const Profile profile;
  const auto reason_for = [&](const Tensor& x) {
    eval(sum(atanh(x) * x, -1));
    return profile.why_compiled(-1);
  };
  check_has(reason_for(ramp({3, 20})), "these ops are new");
  check_has(reason_for(ramp({3, 21})), "it had a plan already");
  check_has(reason_for(ramp({1, 21})),
            "is float32[1, 21] and was float32[3, 20], and kernels know which sizes are 1");
  check_has(reason_for(stored(astype(ramp({1, 21}), DType::Float64))), "one dtype");
  check_has(reason_for(ramp({3, 100000})), "holds only while %0.shape[");
  set_fusion(false);
  check_has(reason_for(ramp({3, 20})), "fusion was turned off");
}

TEST_CASE("a profile accounts for every compile, those at a launch too") {
  const SettingsGuard guard;
  set_cache_dir("");
  const Profile first;
  const Profile second;
  const Stats counted = stats_during([] {
    for (const std::int64_t rows : {8, 9, 300})
      eval(sort(matmul(acosh(ramp({rows, 24}) + 2), ramp({24, 40}))));
  });
  CHECK(counted.kernels_compiled > 0);
  CHECK(occurrences(first.why_compiled(), "compiled  kernel") ==
        occurrences(second.why_compiled(), "compiled  kernel"));
  CHECK(occurrences(first.why_compiled(), "compiled  kernel") == counted.kernels_compiled);
}

TEST_CASE("looking at a flush does not change its kernels") {
  const Tensor x = ramp({12, 20});
  const auto build = [&] { return asinh(x.mT()) * 3; };
  eval(build());
  const Tensor y = build();
  const std::string explained = explain(y).text({.sources = true});
  const Profile profile;
  CHECK(stats_during([&] { eval(y); }).plans_built == 0);
  check_has(profile.report().text({.sources = true}), explained.substr(explained.find("source of")));
  CHECK(values(y) == values(stored(asinh(x) * 3).mT()));
}

TEST_CASE("a profile leaves out a captured function that computes nothing") {
  const Profile profile;
  capture([](const Tensor& x) { return x; })(ramp({8}));
  CHECK(profile.text() == "nothing ran\n");
}

TEST_CASE("a profile that is gone watches nothing") {
  {
    const Profile profile;
    CHECK(is_watched());
  }
  CHECK_FALSE(is_watched());
}

TEST_CASE("a profile can be read while other threads add to it") {
  const Tensor x = ramp({8});
  const Profile profile;
  {
    std::vector<std::jthread> threads(3);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int step = 0; step < 100; ++step) eval(x * 2);
      });
    }
    for (int look = 0; look < 20; ++look) profile.text();
  }
  check_has(profile.text(), "300 flushes");
}

TEST_CASE("parameters are laid out as recording lays them out") {
  const Tensors inputs = assorted_inputs();
  const Profile profile;
  eval(assorted_ops(inputs));
  for (const inspect::Analysis& analysis : profile.history()->graphs) {
    Graph graph = analysis.graph;
    lay_out_parameters(graph);
    CHECK(graph.parameters == analysis.graph.parameters);
  }
  // So planning a flush again gives the kernels that it ran.
  const auto kernels_of = [](const Report& report) {
    return occurrences(report.text({.fold = false}), "\nkernel ");
  };
  CHECK(kernels_of(profile.report(-1, to_string(default_device()))) == kernels_of(profile.report(-1)));
}

}  // namespace tarry::testing
