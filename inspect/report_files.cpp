// A report as a page, and reports as files.

#include <filesystem>

#include "inspect/json_forms.h"
#include "inspect/page/page.h"
#include "io/file.h"
#include "tarry/profile.h"

namespace tarry {

std::string Report::html(const LineReader& read_line) const {
  std::string page(inspect::kPageBeforeData);
  // With no `<` in it, no text of the user's can end the element that holds it.
  for (const char letter : inspect::page_json(*graphs_, lines_ ? *lines_ : inspect::Lines(read_line)))
    letter == '<' ? page.append("\\u003c") : page.append(1, letter);
  return page.append(inspect::kPageAfterData);
}

void Report::save(const std::string& path, const LineReader& read_line) const {
  const FileUse file{path, CallSite("", 0).named("save")};
  const std::string extension = std::filesystem::path(path).extension();
  if (extension == ".txt") return save_text(file, text());
  if (extension == ".json") return save_text(file, json());
  if (extension == ".dot" || extension == ".gv") return save_text(file, dot());
  if (extension == ".html" || extension == ".htm") return save_text(file, html(read_line));
  file.fail("a report's name must end in .txt, .json, .dot or .html");
}

void Profile::save_timeline(const std::string& path) const {
  save_text({path, CallSite("", 0).named("save_timeline")}, timeline());
}

}  // namespace tarry
