#include <gtest/gtest.h>

#include <random>

#include "readers/imported.hpp"
#include "readers/json/scalars.hpp"

namespace tracewick::readers {
namespace {

std::string event(const std::string& name, int start, const std::string& args = "{}") {
  return R"({"ph": "X", "name": ")" + name + R"(", "ts": )" + std::to_string(start) +
         R"(, "dur": 1, "args": )" + args + "}";
}

std::string between_two(const std::string& middle) {
  return R"({"traceEvents": [)" + event("a", 1) + ",\n" + middle + ",\n" + event("z", 3) +
         R"(], "more": [{"id": 0}, {"id": 1}], "baseTimeNanoseconds": 5})";
}

std::string outcome(std::string_view text, const ImportOptions& options = {}) {
  try {
    return listing(text, options);
  } catch (const json::BadInput& error) {
    return error.what();
  }
}

/// The outcome, which must be the same wherever batches are cut.
std::string steady_outcome(const std::string& text) {
  const std::string whole = outcome(text);
  for (std::size_t bytes = 1; bytes < 200; bytes += 3) {
    EXPECT_EQ(outcome(text, {{1 + static_cast<unsigned>(bytes % 2), bytes}}), whole) << bytes;
  }
  return whole;
}

TEST(Json, TimesAreExactAndHalvesRoundToEven) {
  using json::microseconds_to_nanos;
  EXPECT_EQ(microseconds_to_nanos("1711964646123456.789"), 1711964646123456789);
  EXPECT_EQ(microseconds_to_nanos("\"12.5\""), 12500);
  EXPECT_EQ(microseconds_to_nanos("0.0005"), 0);
  EXPECT_EQ(microseconds_to_nanos("0.0015"), 2);
  EXPECT_EQ(microseconds_to_nanos("0.0005000000000001"), 1);
  EXPECT_EQ(microseconds_to_nanos("-0.0035"), -4);
  EXPECT_EQ(microseconds_to_nanos("1.5e+3"), 1500000);
  EXPECT_EQ(microseconds_to_nanos("6E-4"), 1);
  for (const char* bad : {"", "-", "1.", ".5", "1x", "null", "1e", "1e30", "9999999999999999"}) {
    EXPECT_EQ(microseconds_to_nanos(bad), std::nullopt) << bad;
  }
}

TEST(Json, DamagedNamesAreMended) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(say "hi", twice)", R"(say "hi", twice)"},
      {R"(one " quote)", R"(one " quote)"},
      {R"("quoted")", R"("quoted")"},
      {R"(d["key"])", R"(d["key"])"},
      {R"(x"}y)", R"(x"}y)"},
      {"tab\tand\nline", "tab\tand\nline"},
      {R"(C:\Users\me)", R"(C:\Users\me)"},
      {R"(dir\)", R"(dir\)"},
      {"caf\xe9", R"(caf\xe9)"}};
  for (const auto& [written, meant] : cases) {
    EXPECT_EQ(steady_outcome(between_two(event(written, 2))),
              "\nprocess 0\n  thread 0\n    1005..2005 other a\n    2005..3005 other " + meant +
                  "\n    3005..4005 other z\nloss mended_events 1\n");
  }
}

TEST(Json, ANameBeyondRepairCostsOneEvent) {
  for (const std::string& damaged :
       {event(R"({"a": "b", "c": 1})", 2), std::string(R"({"ph": "i", "ts": 2, "name": "d\"})")}) {
    EXPECT_EQ(steady_outcome(between_two(damaged)), R"(
process 0
  thread 0
    1005..2005 other a
    3005..4005 other z
loss damaged_events 1
)");
  }
}

TEST(Json, ObjectsInsideArgumentsAreNotEvents) {
  const std::string args = R"({"list":[{"ph":"X"},{"ph":"X"},{"ph":"X"}]})";
  EXPECT_NE(steady_outcome(between_two(event("m", 2, args)))
                .find(R"(m list=[{"ph":"X"},{"ph":"X"},{"ph":"X"}])"),
            std::string::npos);
}

TEST(Json, ArgumentsWithoutTheirQuotesAreMended) {
  const std::string result = steady_outcome(between_two(event("m", 2, R"({"a": , "b": pg:0})")));
  EXPECT_NE(result.find("m a='' b='pg:0'\n"), std::string::npos) << result;
  EXPECT_NE(result.find("loss mended_events 1"), std::string::npos);
}

TEST(Json, QuotesInKinetosMetadataAreMended) {
  const std::string events = R"("traceEvents": [)" + event("m", 2) + "]}";
  for (const std::string note : {R"(a /"b/" c)", R"(5" disk)", R"({/"k/": /"v/", /"l/": /"/"})"}) {
    // NOLINTNEXTLINE(performance-inefficient-string-concatenation): clearer in a test.
    EXPECT_EQ(outcome(R"({"note": ")" + note + "\",\n" + events),
              outcome("{" + events) + "loss mended_events 1\n");
  }
  EXPECT_EQ(outcome(R"({"note": "no comma" )" + events).find("at byte 20 "), 0U);
}

TEST(Json, OtherDamageIsAnErrorWithItsPlace) {
  const std::string garbage = between_two("oops");
  EXPECT_EQ(outcome(garbage).find("at byte " + std::to_string(garbage.find("oops"))), 0U);
  const std::string colon = between_two(R"({"ph": "X", "ts": 2 7, "dur": 1})");
  EXPECT_EQ(outcome(colon).find("at byte " + std::to_string(colon.find("7, "))), 0U);
  EXPECT_EQ(outcome(between_two(event("m", 2) + event("n", 2))).find("at byte "), 0U);
  EXPECT_NE(outcome(between_two("{}") + "{}").find("the end of the file"), std::string::npos);
}

TEST(Json, ACutAnywhereKeepsTheEventsBeforeIt) {
  const std::string text = between_two(event(R"(m\"\u00e9)", 2, R"({"dims": [[1], []]})"));
  const std::vector<std::size_t> ends{text.find("},\n") + 1, text.rfind("},\n") + 1,
                                      text.find("}], \"more") + 1};
  for (std::size_t size = 1; size < text.size(); ++size) {
    const std::string result = outcome(text.substr(0, size), {{2, 40}});
    const auto whole_events = std::ranges::upper_bound(ends, size) - ends.begin();
    if (whole_events == 0) {
      EXPECT_NE(result.find("cut off"), std::string::npos) << size;
      continue;
    }
    EXPECT_EQ(std::ranges::count(result, '.'), 2 * whole_events) << size;
    EXPECT_NE(result.find("loss cut_off_files 1"), std::string::npos) << size;
    const bool inside_event = whole_events < 3 && size > ends[whole_events - 1] + 2;
    EXPECT_EQ(result.find("loss damaged_events 1") != std::string::npos, inside_event) << size;
  }
}

TEST(Json, ThreadsBatchesAndSpillingChangeNothing) {
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::string text = "[";
  constexpr int kEvents = 70'000;  // Enough for several runs, with many ties among them.
  for (int index = 0; index < kEvents; ++index) {
    text += R"({"ph":"X","name":")" + std::to_string(index % 97) + R"(","ts":)" +
            std::to_string(random() % 999) + R"(,"dur":)" + std::to_string(random() % 4) +
            R"(,"args":{"correlation":)" + std::to_string(index + 1) + "}},";
  }
  text.back() = ']';
  const auto slices_of = [&](const ImportOptions& options) {
    const auto part = read(text, options);
    std::vector<trace::Slice> slices;
    part->for_each_slice(part->processes.at(0).tracks.at(0),
                         [&](const trace::Slice& slice) { slices.push_back(slice); });
    return slices;
  };
  const std::vector<trace::Slice> slices = slices_of({});
  EXPECT_EQ(slices.size(), kEvents);
  EXPECT_TRUE(std::ranges::is_sorted(slices, [](const auto& left, const auto& right) {
    return left.interval() == right.interval() ? left.link < right.link : comes_before(left, right);
  }));
  EXPECT_TRUE(slices_of({.batching = {4, 10'000}, .row_memory_bytes = 0}) == slices);
}

}  // namespace
}  // namespace tracewick::readers
