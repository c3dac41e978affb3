#include "inspect/schedule_json.h"

#include "inspect/json_field.h"

namespace tarry::inspect {
namespace {

std::vector<std::string> texts_from(const Field& list) {
  std::vector<std::string> texts;
  for (const Field& item : list.items()) texts.push_back(item.text());
  return texts;
}

}  // namespace

nlohmann::ordered_json json_of(const Schedule& schedule) {
  using Json = nlohmann::ordered_json;
  Json json{{"strategies", schedule.strategies},
            {"refused", Json::array()},
            {"loop_order", schedule.loop_order},
            {"vector_axes", schedule.vector_axes},
            {"buffers", Json::array()},
            {"arguments", schedule.arguments},
            {"loops", schedule.loops}};
  for (const auto& [strategy, reason] : schedule.refused)
    json["refused"].push_back({{"strategy", strategy}, {"reason", reason}});
  for (const auto& [op, layout, access] : schedule.buffers)
    json["buffers"].push_back({{"op", op}, {"layout", layout}, {"access", access}});
  return json;
}

Schedule schedule_from(const Field& json, std::size_t ops) {
  Schedule schedule{.strategies = texts_from(json["strategies"]),
                    .loop_order = texts_from(json["loop_order"]),
                    .vector_axes = texts_from(json["vector_axes"]),
                    .arguments = json["arguments"].text(),
                    .loops = json["loops"].text()};
  for (const Field& refused : json["refused"].items())
    schedule.refused.push_back({refused["strategy"].text(), refused["reason"].text()});
  for (const Field& buffer : json["buffers"].items())
    schedule.buffers.push_back({buffer["op"].index(ops), buffer["layout"].text(), buffer["access"].text()});
  return schedule;
}

}  // namespace tarry::inspect
