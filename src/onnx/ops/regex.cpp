// RegexFullMatch, on the host. All of a pattern's states advance together, so that time is linear
// in the text. It has RE2's syntax, but for flags and named groups and classes.
#include <algorithm>
#include <cctype>
#include <utility>

#include "base/elements.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Letters = std::u32string;
/// Inclusive.
using Ranges = std::vector<std::pair<char32_t, char32_t>>;

constexpr char32_t kLastLetter = 0x10FFFF;
constexpr std::size_t kMostStates = 100'000;

Letters decode(const std::string& utf8) {
  Letters letters;
  for (const unsigned char byte : utf8) {
    if ((byte & 0xC0) == 0x80 && !letters.empty()) {
      letters.back() = letters.back() << 6 | (byte & 0x3F);
    } else {
      letters.push_back(byte & (byte >= 0xF0   ? 0x07
                                : byte >= 0xE0 ? 0x0F
                                : byte >= 0xC0 ? 0x1F
                                               : 0x7F));
    }
  }
  return letters;
}

Ranges complement(Ranges ranges) {
  std::sort(ranges.begin(), ranges.end());
  Ranges gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  gaps.emplace_back(next, kLastLetter);
  return gaps;
}

/// Unless it jumps, a state leads to the next.
struct State {
  enum class Kind : std::uint8_t { kLetter, kJump, kFork, kStart, kEnd, kBoundary };
  Kind kind;
  std::int64_t distance = 0;
  Ranges letters = {};
};
using Kind = State::Kind;
using States = std::vector<State>;

class Parser {
 public:
  explicit Parser(const std::string& pattern) : text_(decode(pattern)) {}

  States parse() {
    States states = alternatives(0);
    expect(at_ == text_.size());
    return states;
  }

 private:
  void expect(bool is_valid) const {
    if (is_valid) return;
    fail(ErrorCode::kUnsupportedNodeAttr,
         "the pattern is invalid, too large or not supported at character {}", at_);
  }

  bool is_next(std::u32string_view any) const {
    return at_ < text_.size() && any.find(text_[at_]) != Letters::npos;
  }

  bool take(char32_t letter) { return is_next({&letter, 1}) && ++at_ > 0; }

  char32_t next() {
    expect(at_ < text_.size());
    return text_[at_++];
  }

  void append(States& states, const States& more) const {
    expect(states.size() + more.size() <= kMostStates);
    states.insert(states.end(), more.begin(), more.end());
  }

  States alternatives(int depth) {
    expect(depth <= kMaxNesting);
    States all;
    std::vector<std::int64_t> jumps;
    while (true) {
      States one;
      while (at_ < text_.size() && !is_next(U"|)")) append(one, repeated(atom(depth)));
      const bool is_last = !take('|');
      if (!is_last) append(all, {{Kind::kFork, std::ssize(one) + 2}});
      append(all, one);
      if (is_last) break;
      jumps.push_back(std::ssize(all));
      append(all, {{Kind::kJump}});
    }
    for (const std::int64_t jump : jumps) all[jump].distance = std::ssize(all) - jump;
    return all;
  }

  int count() {
    int value = -1;
    while (is_next(U"0123456789")) {
      value = std::max(value, 0) * 10 + static_cast<int>(next() - '0');
      expect(value <= 1000);
    }
    return value;
  }

  States repeated(const States& part) {
    if (!is_next(U"*+?{")) return part;
    const char32_t mark = next();
    int least = mark == '+';
    int most = mark == '?' ? 1 : -1;
    if (mark == '{') {
      least = count();
      most = take(',') ? count() : least;
      expect(least >= 0 && (most < 0 || most >= least) && take('}'));
    }
    // Whether it is greedy makes no difference to a full match.
    take('?');
    States states;
    for (int i = 0; i < (most < 0 ? least + 1 : most); ++i) {
      if (i >= least) append(states, {{Kind::kFork, std::ssize(part) + (most < 0 ? 2 : 1)}});
      append(states, part);
    }
    if (most < 0) append(states, {{Kind::kJump, -std::ssize(part) - 1}});
    return states;
  }

  States atom(int depth) {
    expect(!is_next(U"*+?"));
    if (take('(')) {
      expect(!take('?') || take(':'));
      States inner = alternatives(depth + 1);
      expect(take(')'));
      return inner;
    }
    if (text_.compare(at_, 2, U"\\b") == 0) {
      at_ += 2;
      return {{Kind::kBoundary}};
    }
    if (take('^')) return {{Kind::kStart}};
    if (take('$')) return {{Kind::kEnd}};
    if (take('.')) return {{Kind::kLetter, 0, complement({{'\n', '\n'}})}};
    return {{Kind::kLetter, 0, take('[') ? listed_letters() : letter()}};
  }

  Ranges listed_letters() {
    const bool is_negated = take('^');
    Ranges ranges;
    do {
      expect(text_.compare(at_, 2, U"[:") != 0);
      Ranges more = letter();
      if (more.size() == 1 && more[0].first == more[0].second &&
          text_.compare(at_, 2, U"-]") != 0 && take('-')) {
        more[0].second = letter()[0].first;
        expect(more[0].first <= more[0].second);
      }
      ranges.insert(ranges.end(), more.begin(), more.end());
    } while (!take(']'));
    return is_negated ? complement(ranges) : ranges;
  }

  Ranges letter() {
    const bool is_escaped = take('\\');
    char32_t mark = next();
    if (!is_escaped) return {{mark, mark}};
    const Ranges digits = {{'0', '9'}};
    const Ranges spaces = {{'\t', '\n'}, {'\f', '\r'}, {' ', ' '}};
    const Ranges word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (const std::size_t kind = Letters(U"dswDSW").find(mark); kind != Letters::npos) {
      const Ranges& ranges = kind % 3 == 0 ? digits : kind % 3 == 1 ? spaces : word;
      return kind < 3 ? ranges : complement(ranges);
    }
    if (const std::size_t control = Letters(U"tnvfr").find(mark); control != Letters::npos) {
      mark = '\t' + control;
    } else {
      expect(mark < 128 && std::isalnum(static_cast<int>(mark)) == 0);
    }
    return {{mark, mark}};
  }

  Letters text_;
  std::size_t at_ = 0;
};

bool is_in_word(const Letters& text, std::size_t at) {
  return at < text.size() && text[at] < 128 &&
         (text[at] == '_' || std::isalnum(static_cast<int>(text[at])) != 0);
}

bool matches(const States& states, const Letters& text) {
  std::vector<std::size_t> visited_at(states.size() + 1, Letters::npos);
  std::vector<std::int64_t> pending = {0};
  for (std::size_t at = 0; at <= text.size(); ++at) {
    std::vector<std::int64_t> later;
    while (!pending.empty()) {
      const std::int64_t index = pending.back();
      pending.pop_back();
      if (std::exchange(visited_at[index], at) == at || index == std::ssize(states)) continue;
      const State& state = states[index];
      const auto holds = [&](const auto& range) {
        return at < text.size() && text[at] >= range.first && text[at] <= range.second;
      };
      if (std::ranges::any_of(state.letters, holds)) later.push_back(index + 1);
      if (state.distance != 0) pending.push_back(index + state.distance);
      if (state.kind == Kind::kFork || (state.kind == Kind::kStart && at == 0) ||
          (state.kind == Kind::kBoundary && is_in_word(text, at - 1) != is_in_word(text, at)) ||
          (state.kind == Kind::kEnd && at == text.size())) {
        pending.push_back(index + 1);
      }
    }
    pending = std::move(later);
  }
  return visited_at.back() == text.size();
}

Outputs regex_full_match(Call& call) {
  const Expr x = call.input(0);
  if (x.dtype() != DType::kString) {
    fail(ErrorCode::kInvalidNode, "the input is {}, expected string", name_of(x.dtype()));
  }
  const auto compute = [states = Parser(call.text("pattern")).parse()](std::span<const Tensor> in,
                                                                       const SymbolValues&) {
    const Tensor found(DType::kBool, in[0].shape());
    std::ranges::transform(elements<std::string>(in[0]), elements<bool>(found).begin(),
                           [&](const std::string& text) { return matches(states, decode(text)); });
    return std::vector{found};
  };
  return call.on_host({"RegexFullMatch", compute}, {x}, {{DType::kBool, x.shape()}});
}

constexpr Operator kOperators[] = {
    {"RegexFullMatch", 20, 1, "pattern", regex_full_match,
     "On the host. No flags, named groups, or Unicode or POSIX classes."},
};

}  // namespace

Family regex_operators() { return {"Patterns", kOperators}; }

}  // namespace ingot::onnx
