#pragma once

#include "fusion/grouping/grouping.h"

namespace tarry::fusion {

/// Looks at what each pass leaves. It verifies that if TARRY_VERIFY is set, and prints it to standard error
/// if TARRY_PRINT_PASSES is.
class PassLog {
 public:
  PassLog(const Graph& graph, const Dataflow& flow, const Target& target);

  void after_forms(const std::vector<OpForm>& forms) const;
  void after_grouping(const Grouping& grouping) const;
  void after_lowering(const Step& step) const;
  void after_legalization(const Step& step) const;
  /// For any pass that leaves a step with its loops.
  void after(std::string_view pass, const Step& step) const;
  void after_memory_plan(const Plan& plan) const;

 private:
  void print(std::string_view pass, const auto& make_text) const;

  const Graph& graph_;
  const Dataflow& flow_;
  const Target& target_;
  bool verifies_;
  bool prints_;
};

}  // namespace tarry::fusion
