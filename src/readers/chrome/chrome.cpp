#include "readers/chrome/chrome.hpp"

#include <memory>

#include "readers/chrome/own_export.hpp"
#include "readers/json/value.hpp"

namespace tracewick::readers::chrome {

void Reader::read_events() {
  json::read_records_as<Event>(stream_, batching_, draft_.losses, parse_event,
                               [this](const Event& event) { importer_.add(event); });
}

void Reader::read_member(const std::string& key) {
  if (key == "baseTimeNanoseconds") {
    const std::uint64_t place = stream_.offset();
    const std::optional<std::int64_t> base = json::to_integer(stream_.value());
    if (!base || *base >= json::kMaxTime || *base <= -json::kMaxTime) {
      throw json::bad_syntax(place, "baseTimeNanoseconds is not a whole number of nanoseconds");
    }
    draft_.base_time = *base;
  } else if (key == "distributedInfo") {
    draft_.rank = json::Value(stream_.value()).integer("rank");
  } else if (key == "host_name") {
    draft_.host = json::to_text(stream_.value());
  } else if (key == "tracewick") {
    read_own_header(json::Value(stream_.value()), draft_);
  } else {
    stream_.skip_value();
  }
}

}  // namespace tracewick::readers::chrome
