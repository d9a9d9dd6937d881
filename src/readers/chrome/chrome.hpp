#pragma once

#include <string>

#include "readers/chrome/importer.hpp"
#include "readers/imported/draft.hpp"
#include "readers/json/records.hpp"

namespace tracewick::readers::chrome {

/// Chrome's trace event format, as Kineto, VizTracer, browsers and our own exporter write it.
class Reader {
 public:
  Reader(json::Stream& stream, json::Batching batching, imported::Draft& draft)
      : stream_(stream), batching_(batching), draft_(draft), importer_(draft) {}

  /// Reads the array of events that comes next.
  void read_events();
  /// Reads or skips the value of any other top-level key.
  void read_member(const std::string& key);
  void finish() { importer_.finish(); }

 private:
  json::Stream& stream_;
  json::Batching batching_;
  imported::Draft& draft_;
  Importer importer_;
};

}  // namespace tracewick::readers::chrome
