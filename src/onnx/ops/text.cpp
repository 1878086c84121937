// Operators on strings and tokens, which the host computes.
#include "onnx/ops/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <clocale>
#include <cmath>
#include <cwchar>
#include <cwctype>
#include <map>
#include <set>

#include "base/elements.h"
#include "onnx/operators.h"

namespace ingot::onnx {
namespace {

using Inputs = std::span<const Tensor>;
using Strings = std::vector<std::string>;

constexpr DType kText = DType::kString;
constexpr ErrorCode kInvalid = ErrorCode::kInvalidNode;

Expr strings(const Call& call, int index) {
  const Expr x = call.input(index);
  if (x.dtype() != kText)
    fail(kInvalid, "input {} is {}, expected string", index, name_of(x.dtype()));
  return x;
}

/// Combines the two inputs, broadcast together, element by element.
template <class Result, class Combine>
Expr pairwise(const Call& call, DType dtype, Combine combine) {
  const Shape shape =
      call.builder().broadcast_shapes(strings(call, 0).shape(), strings(call, 1).shape());
  const auto compute = [=](Inputs in, const SymbolValues&) {
    const Tensor result(dtype, in[0].shape());
    std::ranges::transform(elements<std::string>(in[0]), elements<std::string>(in[1]),
                           elements<Result>(result).begin(), combine);
    return std::vector{result};
  };
  return call.on_host({call.node().op_type, compute},
                      {broadcast(call.input(0), shape), broadcast(call.input(1), shape)},
                      {{dtype, shape}})[0];
}

Outputs string_concat(Call& call) { return pairwise<std::string>(call, kText, std::plus()); }

/// Without a delimiter, runs of spaces divide the text, and those at its ends are dropped.
Strings split_text(std::string_view text, const std::string& delimiter, std::int64_t most_cuts) {
  constexpr std::string_view kSpaces = " \t\n\r\f\v";
  Strings parts;
  while (true) {
    if (delimiter.empty()) {
      text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
      if (text.empty()) return parts;
    }
    std::size_t end = delimiter.empty() ? text.find_first_of(kSpaces) : text.find(delimiter);
    if (std::ssize(parts) == most_cuts) end = std::string_view::npos;
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + delimiter.size());
  }
}

Outputs string_split(Call& call) {
  const Expr x = strings(call, 0);
  const auto compute = [delimiter = call.has("delimiter") ? call.text("delimiter") : "",
                        most_cuts = call.integer("maxsplit", -1)](Inputs in, const SymbolValues&) {
    const Tensor counts(DType::kInt64, in[0].shape());
    std::vector<Strings> rows;
    std::int64_t width = 0;
    for (const std::string& text : elements<std::string>(in[0])) {
      rows.push_back(split_text(text, delimiter, most_cuts));
      elements<std::int64_t>(counts)[rows.size() - 1] = std::ssize(rows.back());
      width = std::max<std::int64_t>(width, std::ssize(rows.back()));
    }
    std::vector<std::int64_t> shape = in[0].shape();
    shape.push_back(width);
    const Tensor parts(kText, shape);
    for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
      std::ranges::move(rows[i], elements<std::string>(parts).begin() + i * width);
    }
    return std::vector{parts, counts};
  };
  std::vector<Symbol> defines;
  const Shape shape = join({x.shape(), {call.new_size(defines)}});
  return call.on_host({"StringSplit", compute}, {x}, {{kText, shape}, {DType::kInt64, x.shape()}},
                      defines);
}

/// By Unicode's simple mapping, whatever the process's locale.
std::string in_case(const std::string& text, bool upper) {
  static const locale_t kUnicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (kUnicode == nullptr) fail(ErrorCode::kUnsupportedNode, "the locale C.UTF-8 is not installed");
  const std::shared_ptr<void> restore(nullptr,
                                      [old = uselocale(kUnicode)](void*) { uselocale(old); });
  std::string result;
  std::mbstate_t state{};
  for (std::size_t done = 0; done < text.size();) {
    wchar_t letter = 0;
    const std::size_t used = std::mbrtowc(&letter, &text[done], text.size() - done, &state);
    if (used > text.size()) fail(ErrorCode::kInvalidValue, "a string is not valid UTF-8");
    done += std::max<std::size_t>(used, 1);
    std::array<char, MB_LEN_MAX> bytes{};
    const auto changed =
        static_cast<wchar_t>(upper ? std::towupper(letter) : std::towlower(letter));
    result.append(bytes.data(), std::wcrtomb(bytes.data(), changed, &state));
  }
  return result;
}

Outputs string_normalizer(Call& call) {
  const Expr x = strings(call, 0);
  const Dim length = element_count(x.shape());
  require_shape(x, x.rank() == 2 ? Shape{1, length} : Shape{length}, "the input");
  const bool heeds_case = call.flag("is_case_sensitive");
  const std::string action = call.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  std::set<std::string> stops;
  for (const std::string& word : call.has("stopwords") ? call.texts("stopwords") : Strings{}) {
    stops.insert(heeds_case ? word : in_case(word, false));
  }
  const auto compute = [=](Inputs in, const SymbolValues&) {
    Strings kept;
    for (const std::string& word : elements<std::string>(in[0])) {
      if (stops.contains(heeds_case ? word : in_case(word, false))) continue;
      kept.push_back(action == "NONE" ? word : in_case(word, action == "UPPER"));
    }
    std::vector<std::int64_t> shape = in[0].shape();
    shape.back() = std::max<std::int64_t>(std::ssize(kept), 1);
    const Tensor result(kText, shape);
    std::ranges::move(kept, elements<std::string>(result).begin());
    return std::vector{result};
  };
  std::vector<Symbol> defines;
  const Shape shape = join({x.dims(0, x.rank() - 1), {call.new_size(defines)}});
  return call.on_host({"StringNormalizer", compute}, {x}, {{kText, shape}}, defines);
}

/// The n-grams of TfIdfVectorizer, each with its place in the output. Integers are spelled out.
class Grams {
 public:
  explicit Grams(const Call& call)
      : shortest_(call.integer("min_gram_length")),
        longest_(call.integer("max_gram_length")),
        most_skipped_(call.integer("max_skip_count")) {
    Strings pool = call.has("pool_strings") ? call.texts("pool_strings") : Strings{};
    for (const std::int64_t token : call.integers("pool_int64s", Call::Integers{})) {
      pool.push_back(std::to_string(token));
    }
    Call::Integers starts = call.integers("ngram_counts");
    starts.push_back(std::ssize(pool));
    const Call::Integers places = call.integers("ngram_indexes");
    if (!std::ranges::is_sorted(starts) || starts[0] < 0 || shortest_ < 1 || places.empty() ||
        std::ranges::min(places) < 0 || std::ranges::max(places) > INT32_MAX) {
      fail(kInvalid, "ngram_counts, ngram_indexes or min_gram_length is out of range");
    }
    const std::vector<float> given =
        call.has("weights") ? call.reals("weights") : std::vector<float>(places.size(), 1);
    check_length("weights", given.size(), places.size());
    weights.resize(std::ranges::max(places) + 1);
    std::size_t count = 0;
    for (std::int64_t size = 1; size < std::ssize(starts); ++size) {
      for (std::int64_t i = starts[size - 1]; i + size <= starts[size]; i += size, ++count) {
        if (count == places.size()) fail(kInvalid, "ngram_indexes is shorter than the pool");
        places_[{pool.begin() + i, pool.begin() + i + size}] = places[count];
        weights[places[count]] = given[count];
      }
    }
    longest_ = std::min<std::int64_t>(longest_, std::ssize(starts));
  }

  void count(std::span<const std::string> tokens, float* counts) const {
    const std::int64_t length = std::ssize(tokens);
    for (std::int64_t step = 1; step - 1 <= std::min(most_skipped_, length); ++step) {
      for (std::int64_t first = 0; first < length; ++first) {
        Strings gram;
        for (std::int64_t i = first; i < length && std::ssize(gram) < longest_; i += step) {
          gram.push_back(tokens[i]);
          // A single token has no gaps, so it counts once.
          if (std::ssize(gram) < shortest_ || (step > 1 && gram.size() == 1)) continue;
          if (const auto found = places_.find(gram); found != places_.end())
            ++counts[found->second];
        }
      }
    }
  }

  /// By place in the output.
  std::vector<float> weights;

 private:
  std::int64_t shortest_;
  std::int64_t longest_;
  std::int64_t most_skipped_;
  std::map<Strings, std::int64_t> places_;
};

Outputs tf_idf(Call& call) {
  const Expr given = call.input(0, 1);
  const auto grams = std::make_shared<const Grams>(call);
  const std::int64_t width = std::ssize(grams->weights);
  const auto compute = [grams, width](Inputs in, const SymbolValues&) {
    const Tensor counts(DType::kFloat32, {in[0].dim(0), width});
    for (std::int64_t row = 0; row < in[0].dim(0); ++row) {
      grams->count(elements<std::string>(in[0]).subspan(row * in[0].dim(1), in[0].dim(1)),
                   &elements<float>(counts)[row * width]);
    }
    return std::vector{counts};
  };
  const int last = given.rank() - 1;
  const Expr rows =
      flatten(given.dtype() == kText ? given : cast_strings(call, given, kText), 0, last);
  Expr y = call.on_host({"TfIdfVectorizer", compute}, {rows},
                        {{DType::kFloat32, {rows.dim(0), width}}})[0];
  const std::string mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode != "TF") y = (mode == "IDF" ? minimum(y, 1) : y) * call.list(grams->weights);
  return reshape(y, join({given.dims(0, last), {width}}));
}

/// The shortest text that reads back as the same number.
template <class T>
Tensor spell(const Tensor& numbers) {
  const Tensor texts(kText, numbers.shape());
  std::ranges::transform(elements<T>(numbers), elements<std::string>(texts).begin(), [](T number) {
    const auto real = static_cast<double>(number);
    if (std::isfinite(real)) return fmt::format("{}", number);
    return std::string(std::isnan(real) ? "NaN" : real < 0 ? "-INF" : "INF");
  });
  return texts;
}

template <class T>
Tensor parse(const Tensor& texts, DType dtype) {
  const Tensor numbers(dtype, texts.shape());
  const auto read = [](std::string_view given) {
    const std::string_view text = given.substr(given.starts_with('+') ? 1 : 0);
    const char* end = text.data() + text.size();
    T number = 0;
    const std::from_chars_result result = std::from_chars(text.data(), end, number);
    // An integer drops a fraction.
    if (result.ec != std::errc() || (result.ptr != end && *result.ptr != '.')) {
      fail(ErrorCode::kInvalidValue, "'{}' is not a number of the type", given);
    }
    return number;
  };
  std::ranges::transform(elements<std::string>(texts), elements<T>(numbers).begin(), read);
  return numbers;
}

constexpr std::string_view kOnHost = "On the host.";

constexpr Operator kOperators[] = {
    {"StringConcat", 20, 2, "", string_concat, kOnHost},
    {"StringNormalizer", 10, 1, "case_change_action is_case_sensitive locale stopwords",
     string_normalizer, "On the host. Case follows Unicode, whatever the `locale`."},
    {"StringSplit", 20, 1, "delimiter maxsplit", string_split, kOnHost},
    {"TfIdfVectorizer", 9, 1,
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
     "pool_strings weights",
     tf_idf, kOnHost},
};

}  // namespace

Expr equal_strings(const Call& call) { return pairwise<bool>(call, DType::kBool, std::equal_to()); }

Expr cast_strings(const Call& call, Expr x, DType to) {
  const DType number = to == kText ? x.dtype() : to;
  const DType wide = is_float(number)           ? DType::kFloat64
                     : number == DType::kUint64 ? number
                                                : DType::kInt64;
  const auto compute = [=](Inputs in, const SymbolValues&) -> std::vector<Tensor> {
    if (to != kText) {
      return {convert(is_float(wide)    ? parse<double>(in[0], wide)
                      : is_signed(wide) ? parse<std::int64_t>(in[0], wide)
                                        : parse<std::uint64_t>(in[0], wide),
                      to)};
    }
    if (ir::held_type(number) == DType::kFloat32) {
      return {spell<float>(convert(in[0], DType::kFloat32))};
    }
    const Tensor numbers = convert(in[0], wide);
    return {is_float(wide)    ? spell<double>(numbers)
            : is_signed(wide) ? spell<std::int64_t>(numbers)
                              : spell<std::uint64_t>(numbers)};
  };
  return call.on_host({"Cast", compute}, {x}, {{to, x.shape()}})[0];
}

Family text_operators() { return {"Text", kOperators}; }

}  // namespace ingot::onnx
