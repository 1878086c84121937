#include "ptx.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>

namespace simulator {
namespace {

bool is_word(char c) { return std::isalnum(c) != 0 || std::string_view("_$%.").find(c) < 4; }

std::vector<std::string> tokens_of(std::string_view text) {
  std::vector<std::string> tokens;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t end = at + 1;
    if (text.substr(at, 2) == "//") {
      end = text.find('\n', at);
    } else if (is_word(text[at])) {
      while (is_word(text[end]) || text.substr(end, 2) == "::") end += text[end] == ':' ? 2 : 1;
      tokens.emplace_back(text.substr(at, end - at));
    } else if (std::isspace(text[at]) == 0) {
      tokens.emplace_back(1, text[at]);
    }
    at = end;
  }
  return tokens;
}

std::optional<Type> type_of(const std::string& word) {
  static const std::map<std::string, int> kOthers = {{"pred", 1},   {"bf16", 16},   {"tf32", 32},
                                                     {"f16x2", 32}, {"bf16x2", 32}, {"e4m3", 8},
                                                     {"e4m3x2", 16}};
  if (kOthers.contains(word)) return Type{word, kOthers.at(word)};
  if (word.size() < 2 || word.find_first_of("bsuf") != 0 ||
      word.find_first_not_of("0123456789", 1) != std::string::npos) {
    return std::nullopt;
  }
  return Type{word, std::stoi(word.substr(1))};
}

u64 number_of(const std::string& word) {
  const bool is_float = word.size() > 2 && word[0] == '0' && word.find_first_of("fFdD") == 1;
  return is_float ? std::stoull(word.substr(2), nullptr, 16) : std::stoull(word, nullptr, 0);
}

int aligned(int value, int alignment) { return (value + alignment - 1) / alignment * alignment; }

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokens_of(text)) {}

  Program run() {
    while (at_ < tokens_.size()) statement();
    for (const auto& [constant, scopes, name] : jumps_) {
      const auto defines = [&, &name = name](const std::string& scope) {
        return labels_.contains(scope + name);
      };
      const auto scope = std::find_if(scopes.rbegin(), scopes.rend(), defines);
      if (scope == scopes.rend()) throw Fault("unknown label " + name);
      program_.constants[~constant].fill(labels_[*scope + name]);
    }
    return std::move(program_);
  }

 private:
  struct Variable {
    std::string name;
    int alignment = 1;
    int element_bytes = 1;
    int bytes = 0;
  };
  struct Jump {
    int constant;
    std::vector<std::string> scopes;
    std::string label;
  };
  /// Its result and then its parameters, as the registers that hold their addresses.
  struct Function {
    std::vector<int> results, parameters;
    int return_register = 0;
  };
  /// Enough for any parameter or result of a function.
  static constexpr int kSlotBytes = 16;

  const std::string& peek(int ahead = 0) const { return tokens_.at(at_ + ahead); }
  const std::string& take() { return tokens_.at(at_++); }
  bool accept(std::string_view token) {
    if (peek() != token) return false;
    take();
    return true;
  }
  void skip_past(std::string_view token) {
    while (take() != token) continue;
  }

  int new_constant(u64 value) {
    program_.constants.emplace_back().fill(value);
    return ~static_cast<int>(program_.constants.size() - 1);
  }
  int constant(u64 value) {
    if (!constants_.contains(value)) constants_[value] = new_constant(value);
    return constants_[value];
  }
  int label(const std::string& name) {
    return jumps_.emplace_back(Jump{new_constant(0), scopes_, name}).constant;
  }

  void statement() {
    if (accept("{")) {
      scopes_.push_back(std::to_string(at_) + ":");
    } else if (accept("}")) {
      scopes_.pop_back();
    } else if (accept(".version") || accept(".target") || accept(".address_size") ||
               accept(".minnctapersm") || accept(".maxnreg")) {
      take();
    } else if (accept(".maxntid")) {
      program_.most_threads = first_of_list();
    } else if (accept(".reqnctapercluster")) {
      program_.cluster_size = first_of_list();
    } else if (accept(".reg") || accept(".pragma")) {
      skip_past(";");
    } else if (accept(".entry")) {
      entry();
    } else if (accept(".func")) {
      function();
    } else if (accept(".shared")) {
      shared_variable();
    } else if (accept(".global") || accept(".const")) {
      table();
    } else if (accept(".local") || accept(".param")) {
      local_variable();
    } else if (peek()[0] == '.' || peek() == ";") {
      take();
    } else if (peek(1) == ":") {
      labels_[scopes_.back() + take()] = program_.code.size();
      take();
    } else {
      instruction();
    }
  }

  int first_of_list() {
    const int first = std::stoi(take());
    while (accept(",")) take();
    return first;
  }

  Variable variable() {
    Variable result;
    while (peek()[0] == '.') {
      if (accept(".align")) {
        result.alignment = std::stoi(take());
      } else if (const std::optional<Type> type = type_of(take().substr(1))) {
        result.bytes = result.element_bytes = type->bits / 8;
      }
    }
    result.alignment = std::max(result.alignment, result.element_bytes);
    result.name = take();
    if (accept("[")) {
      result.bytes *= peek() == "]" ? 0 : std::stoi(take());
      take();
    }
    return result;
  }

  void entry() {
    function_ = program_.name = take();
    program_.entry = static_cast<int>(program_.code.size());
    take();
    const Variable parameter = variable();
    require(accept(")"), "a kernel takes one parameter");
    program_.parameter_bytes = parameter.bytes;
    names_[parameter.name] = constant(kParameter);
  }

  void function() {
    Function defined{.return_register = program_.registers++};
    const auto list = [&](std::vector<int>& slots) {
      if (!accept("(")) return;
      while (!accept(")")) {
        slots.push_back(local_variable());
        accept(",");
      }
    };
    function_.clear();
    list(defined.results);
    const std::string name = take();
    list(defined.parameters);
    functions_.emplace(function_ = name, defined);
    labels_[name] = program_.code.size();
    // Every function calls its result the same, so the name is bound again in each body.
    for (const int slot : functions_[name].results) names_[name + "func_retval0"] = slot;
    names_.erase("func_retval0");
  }

  int local_variable() {
    const Variable found = variable();
    const auto [name, is_new] = names_.try_emplace(function_ + found.name);
    if (is_new) {
      const int offset = aligned(program_.local_bytes, std::max(found.alignment, kSlotBytes));
      program_.local_bytes = offset + aligned(found.bytes, kSlotBytes);
      name->second = constant(kLocal + offset);
    }
    return name->second;
  }

  void shared_variable() {
    const Variable found = variable();
    SharedVariable placed{names_[found.name] = program_.registers++, 0, found.bytes == 0};
    if (placed.is_dynamic) {
      program_.dynamic_alignment = found.alignment;
    } else {
      placed.offset = aligned(program_.static_shared_bytes, found.alignment);
      program_.static_shared_bytes = placed.offset + found.bytes;
    }
    program_.shared_variables.push_back(placed);
  }

  void table() {
    const Variable found = variable();
    std::size_t at = aligned(static_cast<int>(program_.tables.size()), found.alignment);
    names_[found.name] = constant(kTable + at);
    program_.tables.resize(at + found.bytes);
    while (!accept(";")) {
      if (!is_word(peek()[0]) && peek() != "-") {
        take();
        continue;
      }
      const u64 value = signed_number();
      for (int i = 0; i < found.element_bytes; ++i) program_.tables.at(at++) = value >> 8 * i;
    }
  }

  u64 signed_number() { return accept("-") ? -number_of(take()) : number_of(take()); }

  int value() {
    static const std::map<std::string, int> kSpecials = {{"_", kSink},
                                                         {"%tid.x", kThread},
                                                         {"%laneid", kLane},
                                                         {"%ntid.x", kThreads},
                                                         {"%ctaid.x", kBlock},
                                                         {"%nctaid.x", kBlocks},
                                                         {"%cluster_ctarank", kRank}};
    if (peek() == "-" || std::isdigit(peek()[0]) != 0) return constant(signed_number());
    const std::string& name = take();
    if (kSpecials.contains(name)) return kSpecials.at(name);
    if (name.find('.') != std::string::npos) throw Fault("unknown special register " + name);
    if (names_.contains(name)) return names_[name];
    const auto [found, is_new] = names_.try_emplace(function_ + name, program_.registers);
    program_.registers += is_new ? 1 : 0;
    return found->second;
  }

  Operand operand() {
    Operand result{.negated = accept("!")};
    int depth = 0;
    do {
      while (accept("[") || accept("{")) ++depth;
      result.registers.push_back(value());
      if (accept("+")) result.offset = static_cast<i64>(signed_number());
      while (depth > 0 && (accept("]") || accept("}"))) --depth;
    } while (accept("|") || (depth > 0 && accept(",")));
    return result;
  }

  void emit(const std::string& opcode, std::vector<Operand> operands, Operand guard = {}) {
    program_.code.push_back({opcode, {opcode}, std::move(operands), std::move(guard)});
  }

  void call() {
    const auto list = [&] {
      std::vector<int> slots;
      if (!accept("(")) return slots;
      for (; !accept(")"); accept(",")) slots.push_back(value());
      accept(",");
      return slots;
    };
    const std::vector<int> results = list();
    const std::string name = take();
    accept(",");
    const std::vector<int> arguments = list();
    if (name == "cudaGraphSetConditional")
      return emit("set_condition", {{{arguments[0]}}, {{arguments[1]}}});
    const Function& callee = functions_.at(name);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      emit("copy_slot", {{{callee.parameters[i]}}, {{arguments[i]}}});
    }
    emit("mov", {{{callee.return_register}}, {{constant(program_.code.size() + 2)}}});
    emit("bra", {{{label(name)}}});
    if (!results.empty()) emit("copy_slot", {{{results[0]}}, {{callee.results[0]}}});
  }

  void instruction() {
    const std::size_t first = at_;
    Instruction next;
    if (accept("@")) next.guard = operand();
    for (std::string_view rest = take(); !rest.empty();) {
      next.words.emplace_back(rest.substr(0, rest.find('.')));
      rest.remove_prefix(std::min(rest.size(), next.words.back().size() + 1));
    }
    if (next.words[0] == "call") return call();
    if (next.words[0] == "ret" && function_ != program_.name) {
      return emit("bra", {{{functions_.at(function_).return_register}}}, next.guard);
    }
    if (next.words[0] == "bra") next.operands.push_back({{label(take())}});
    for (; !accept(";"); accept(",")) next.operands.push_back(operand());
    for (std::size_t i = first; i < std::min(at_, first + 16); ++i) next.text += tokens_[i] + " ";
    program_.code.push_back(std::move(next));
  }

  const std::vector<std::string> tokens_;
  std::size_t at_ = 0;
  Program program_;
  std::string function_;
  std::vector<std::string> scopes_ = {""};
  std::map<std::string, int> names_;
  std::map<u64, int> constants_;
  std::map<std::string, std::size_t> labels_;
  std::map<std::string, Function> functions_;
  std::vector<Jump> jumps_;
};

}  // namespace

bool Instruction::has(std::string_view word) const {
  return std::ranges::find(words, word) != words.end();
}

std::vector<Type> Instruction::types() const {
  std::vector<Type> found;
  for (const std::string& word : words) {
    if (const std::optional<Type> type = type_of(word)) found.push_back(*type);
  }
  return found;
}

Program parse(std::string_view ptx) { return Parser(ptx).run(); }

}  // namespace simulator
