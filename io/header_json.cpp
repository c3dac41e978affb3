#include "io/header_json.h"

#include <set>

namespace tarry {
namespace {

/// Refuses, before a tree is built, what the parser would let through: repeated keys and runaway nesting.
class Screen final : public Json::json_sax_t {
 public:
  explicit Screen(const FileUse& file) : file_(file) {}

  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& key) override {
    if (!keys_.back().insert(key).second) file_.fail("the key {} appears twice", quote(key));
    return true;
  }
  bool parse_error(std::size_t place, const std::string& token, const Json::exception& /*error*/) override {
    file_.fail("the JSON is damaged at its byte {}, after {}", place, quote(token));
  }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_unsigned(std::uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }

 private:
  bool enter() {
    constexpr std::size_t kDeepest = 16;
    if (keys_.size() == kDeepest) file_.fail("the JSON is nested more than {} deep", kDeepest);
    keys_.emplace_back();
    return true;
  }
  bool leave() {
    keys_.pop_back();
    return true;
  }

  const FileUse& file_;
  std::vector<std::set<std::string>> keys_;
};

}  // namespace

Json parse_object(const FileUse& file, std::string_view text) {
  if (text.size() > kLongestHeader) file.fail("the JSON is longer than {} bytes", kLongestHeader);
  Screen screen(file);
  Json::sax_parse(text, &screen);
  Json json = Json::parse(text);
  if (!json.is_object()) file.fail("the JSON is not an object");
  return json;
}

std::string to_text(const FileUse& file, const Json& json, int indent) {
  try {
    return json.dump(indent);
  } catch (const Json::type_error&) {
    fail(file.site, ErrorKind::Value, "names and metadata must be UTF-8");
  }
}

}  // namespace tarry
