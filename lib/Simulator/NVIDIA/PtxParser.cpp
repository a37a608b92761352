#include "PtxParser.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace tegula::simulator::nvidia;
using Kind = PtxOperand::Kind;

namespace {

class Parser {
public:
  Parser(StringRef text, unsigned callOperands)
      : rest(text), callOperands(callOperands) {}

  Expected<PtxText> parse() {
    while (problem.empty() && peek())
      parseStatement();
    if (!problem.empty())
      return createStringError(problem);
    // Only now, since a branch may name a label that follows it.
    for (auto [statement, scope] : zip(result.statements, statementScopes)) {
      for (PtxOperand &operand : statement.operands)
        resolve(operand, scope);
      if (statement.guard)
        resolve(*statement.guard, scope);
    }
    return std::move(result);
  }

private:
  static constexpr unsigned kMaxNesting = 8, kMaxVariables = 1 << 16;

  struct Scope {
    unsigned parent;
    StringMap<PtxOperand> names;
  };

  void fail(const Twine &expected) {
    if (problem.empty())
      problem =
          ("expected " + expected + " at `" + rest.take_front(24) + "`").str();
    rest = "";
  }

  /// Skips blanks and comments. Gives zero at the end.
  char peek() {
    while (true) {
      rest = rest.ltrim();
      if (rest.starts_with("//"))
        rest = rest.split('\n').second;
      else if (rest.starts_with("/*"))
        rest = rest.split("*/").second;
      else
        return rest.empty() ? 0 : rest.front();
    }
  }

  bool accept(StringRef token) { return peek() && rest.consume_front(token); }

  void expect(StringRef token) {
    if (!accept(token))
      fail("`" + token + "`");
  }

  std::string parseWord() {
    peek();
    std::string word;
    while (!rest.empty()) {
      if (rest.consume_front("${:uid}"))
        continue;
      size_t length =
          rest.starts_with("::") ? 2
          : isAlnum(rest.front()) || StringRef("_$%.").contains(rest.front())
              ? 1
              : 0;
      if (!length)
        break;
      word += rest.take_front(length);
      rest = rest.drop_front(length);
    }
    if (word.empty())
      fail("a name");
    return word;
  }

  PtxOperand parseNumber(bool isNegative) {
    std::string word = parseWord();
    if (StringRef(word).contains('.') && toLower(word.back()) == 'e' &&
        (rest.starts_with("-") || rest.starts_with("+"))) {
      word += rest.front();
      rest = rest.drop_front();
      word += parseWord();
    }
    StringRef digits = word;
    uint64_t bits = 0, sign = isNegative;
    double real = 0;
    if (digits.starts_with_insensitive("0f") &&
        to_integer(digits.drop_front(2), bits, 16))
      return {Kind::Float, bits ^ sign << 31};
    if (digits.starts_with_insensitive("0d") &&
        to_integer(digits.drop_front(2), bits, 16))
      return {Kind::Double, bits ^ sign << 63};
    if (to_integer(digits.rtrim('U'), bits))
      return {Kind::Integer, isNegative ? -bits : bits};
    if (!to_float(digits, real))
      fail("a number in place of `" + word + "`");
    return {Kind::Double, bit_cast<uint64_t>(real) ^ sign << 63};
  }

  PtxOperand parseItems(Kind kind, StringRef end, unsigned depth) {
    PtxOperand group{kind};
    if (depth > kMaxNesting)
      fail("fewer brackets");
    else
      do
        group.items.push_back(parseOperand(depth + 1));
      while (accept(","));
    expect(end);
    return group;
  }

  PtxOperand parseTerm(unsigned depth) {
    if (accept("{"))
      return parseItems(Kind::List, "}", depth);
    if (accept("["))
      return parseItems(Kind::Address, "]", depth);
    if (bool isNegative = accept("-"); isNegative || isDigit(peek()))
      return parseNumber(isNegative);
    PtxOperand operand{Kind::Special};
    operand.isNegated = accept("!");
    bool isBraced = accept("${");
    operand.name = (isBraced ? "$" : "") + parseWord();
    if (isBraced)
      rest = rest.split('}').second;
    if (StringRef name = operand.name;
        name.consume_front("$") && to_integer(name, operand.value, 10)) {
      operand.kind = Kind::Variable;
      if (operand.value >= callOperands)
        fail("one of " + Twine(callOperands) + " operands in place of " +
             operand.name);
    }
    return operand;
  }

  PtxOperand parseOperand(unsigned depth) {
    PtxOperand first = parseTerm(depth);
    if (accept("|"))
      return {.kind = Kind::List, .items = {first, parseTerm(depth)}};
    PtxOperand sum{.kind = Kind::Sum, .items = {first}};
    while (accept("+") || peek() == '-')
      sum.items.push_back(parseTerm(depth));
    return sum.items.size() > 1 ? sum : first;
  }

  void parseDeclaration() {
    std::string type = StringRef(parseWord()).ltrim('.').str();
    auto add = [&](const std::string &type) {
      result.declarations.push_back(type);
      return PtxOperand{Kind::Variable,
                        callOperands + result.declarations.size() - 1};
    };
    auto declare = [&](const std::string &name) {
      scopes[scope].names[name] =
          type == "b128" ? PtxOperand{.kind = Kind::List,
                                      .items = {add("b64"), add("b64")}}
                         : add(type);
    };
    do {
      std::string name = parseWord();
      if (!accept("<")) {
        declare(name);
        continue;
      }
      uint64_t count = parseNumber(false).value;
      if (count + result.declarations.size() > kMaxVariables)
        return fail("fewer registers");
      for (unsigned i = 0; i < count; ++i)
        declare(name + utostr(i));
      expect(">");
    } while (accept(","));
    expect(";");
  }

  void parseStatement() {
    if (accept(";"))
      return;
    if (accept("{")) {
      scopes.push_back({scope});
      scope = scopes.size() - 1;
      return;
    }
    if (accept("}")) {
      scope = scopes[scope].parent;
      return;
    }
    if (accept(".reg"))
      return parseDeclaration();
    PtxStatement statement;
    if (accept("@"))
      statement.guard = parseTerm(0);
    std::string word = parseWord();
    if (accept(":")) {
      scopes[scope].names[word] = {Kind::Label, result.labels};
      statement.operands.push_back({Kind::Label, result.labels++});
    } else {
      statement.opcode = word;
      if (peek() && !accept(";"))
        statement.operands = parseItems(Kind::List, ";", 0).items;
    }
    result.statements.push_back(std::move(statement));
    statementScopes.push_back(scope);
  }

  void resolve(PtxOperand &operand, unsigned from) const {
    for (PtxOperand &item : operand.items)
      resolve(item, from);
    for (; operand.kind == Kind::Special; from = scopes[from].parent) {
      if (auto found = scopes[from].names.find(operand.name);
          found != scopes[from].names.end())
        std::tie(operand.kind, operand.value, operand.items) = std::tie(
            found->second.kind, found->second.value, found->second.items);
      if (!from)
        return;
    }
  }

  StringRef rest;
  unsigned callOperands;
  std::string problem;
  std::vector<Scope> scopes{1};
  unsigned scope = 0;
  std::vector<unsigned> statementScopes;
  PtxText result;
};

} // namespace

Expected<PtxText> tegula::simulator::nvidia::parsePtx(StringRef text,
                                                      unsigned callOperands) {
  return Parser(text, callOperands).parse();
}
