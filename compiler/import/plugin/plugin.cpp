#include "compiler/import/plugin/plugin.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <regex>

#include "compiler/import/node_context.h"
#include "compiler/import/plugin/host_program.h"
#include "compiler/support/hash.h"
#include "compiler/support/templates/render.h"
#include "compiler/support/text.h"

namespace smelt::importer {
namespace {

using nlohmann::json;
using Answers = HostProgram::Answers;

std::vector<std::string> said(const Answers& answers, const std::string& word) {
  std::vector<std::string> lines;
  for (auto [at, end] = answers.equal_range(word); at != end; ++at) lines.push_back(at->second);
  return lines;
}

/// As numbers, so that it stays text.
std::string string_source(std::string_view text) {
  std::string characters;
  for (const char c : text) characters += fmt::format("char({}), ", int{c});
  return fmt::format("std::string(std::initializer_list<char>{{{}}})", characters);
}

std::string attribute_source(const OnnxAttribute& attribute) {
  std::string integers;
  std::string reals;
  std::string texts;
  for (const int64_t each : attribute.integers) integers += fmt::format("i64({}ULL), ", static_cast<uint64_t>(each));
  for (const double each : attribute.reals)
    reals += fmt::format("__builtin_bit_cast(double, {}ULL), ", std::bit_cast<uint64_t>(each));
  for (const std::string& each : attribute.texts) texts += string_source(each) + ", ";
  return fmt::format("{{{}, {{{}}}, {{{}}}, {{{}}}}}", string_source(attribute.name), integers, reals, texts);
}

/// Without a node, the plugin says only its operator.
Answers ask(const std::string& source, const OnnxNode* node, const std::vector<TensorType>& operands) {
  json data = {{"plans", node != nullptr}, {"inputs", json::array()}, {"attributes", json::array()}};
  for (const auto& [type, shape] : operands)
    data["inputs"].push_back(fmt::format(R"({{"{}", {{{}}}}})", name_of(type), fmt::join(shape, ", ")));
  for (size_t at = 0; node != nullptr && at < node->attributes.size(); ++at)
    data["attributes"].push_back(attribute_source(node->attributes[at]));
  return HostProgram::of(render("plugin/plan.cpp.inja", data), source)->run("plan");
}

TensorType parse_output(const std::string& line) {
  const std::vector<std::string> words = split(line, ' ');
  const auto* traits = std::ranges::find(kTypeTraits, words[0], &TypeTraits::name);
  require(traits != std::end(kTypeTraits),
          "the plugin gives an output the type {}\nthe types are spelled f32, f16, i64 and so on", quote(words[0]));
  TensorType type{static_cast<DType>(traits - kTypeTraits)};
  for (size_t at = 1; at < words.size(); ++at) type.shape.push_back(parse_integer(words[at], "an extent"));
  element_count(type.shape);  // Refuses a negative or overflowing shape.
  return type;
}

void read_plan(const Answers& answers, const OnnxNode& node, CustomKernel& kernel) {
  constexpr int64_t kWarp = 32;
  constexpr int64_t kMostThreads = 1024;
  for (const std::string& what : said(answers, "needs")) throw InputError("the plugin needs {}", what);
  for (const OnnxAttribute& attribute : node.attributes) {
    require(std::ranges::count(said(answers, "reads"), attribute.name) > 0, "the plugin does not read the attribute {}",
            quote(attribute.name));
  }
  for (const std::string& line : said(answers, "output")) kernel.results.push_back(parse_output(line));
  require(!kernel.results.empty() && kernel.results.size() >= node.outputs.size(),
          "the plugin plans {} output(s), not {}", kernel.results.size(), node.outputs.size());
  require(answers.count("launch") == 1, "the plugin must plan one launch");
  const std::vector<std::string> grid = split(said(answers, "launch")[0], ' ');
  kernel.blocks = parse_integer(grid.at(0), "the blocks");
  kernel.threads = parse_integer(grid.at(1), "the threads");
  require(kernel.blocks > 0 && kernel.blocks <= INT32_MAX && kernel.threads > 0 && kernel.threads <= kMostThreads &&
              kernel.threads % kWarp == 0,
          "the plugin launches {} blocks of {} threads\nthere must be a block, with a multiple of {} threads up to {}",
          kernel.blocks, kernel.threads, kWarp, kMostThreads);
  for (const std::string& bytes : said(answers, "workspace"))
    kernel.workspace_bytes = parse_integer(bytes, "the workspace");
  require(kernel.workspace_bytes >= 0, "the plugin plans a workspace of {} bytes", kernel.workspace_bytes);
}

json pointers_of(const CustomKernel& kernel) {
  json pointers = json::array();
  const auto add = [&](const std::vector<TensorType>& types, const char* qualifier, const char* name) {
    for (size_t at = 0; at < types.size(); ++at) {
      const std::string_view element = types[at].type == DType::Bool ? "flag" : name_of(types[at].type);
      pointers.push_back({{"type", fmt::format("{}{}", qualifier, element)}, {"name", fmt::format("{}{}", name, at)}});
    }
  };
  add(kernel.operands, "const ", "in");
  add(kernel.results, "", "out");
  pointers.push_back({{"type", "void"}, {"name", "workspace"}});
  return pointers;
}

/// Runs a kernel on the CPU.
class Emulated {
 public:
  Emulated(const CustomKernel& kernel, json data, std::string source)
      : results_(kernel.results), source_(std::move(source)) {
    data["source"] = R"(#include "plugin.cu")";
    json main = {{"kernel", render("plugin/kernel.cu.inja", data)},
                 {"scope", kernel.scope},
                 {"inputs", kernel.operands.size()},
                 {"blocks", kernel.blocks},
                 {"threads", kernel.threads}};
    for (const auto* types : {&kernel.operands, &kernel.results}) {
      for (const auto& [type, shape] : *types) main["bytes"].push_back(size_of(type, element_count(shape)));
    }
    main["bytes"].push_back(kernel.workspace_bytes);
    for (const json& pointer : data["pointers"]) {
      main["arguments"].push_back(
          fmt::format("static_cast<{}*>(buffers[{}])", pointer["type"].get<std::string>(), main["arguments"].size()));
    }
    main_ = render("plugin/run.cpp.inja", main);
  }

  /// It runs twice, with other bytes around and in what it is to write.
  std::vector<Tensor> operator()(const std::vector<Tensor>& operands) const {
    const TemporaryDirectory folder;
    std::vector<std::string> arguments{""};
    for (size_t at = 0; at <= operands.size() + results_.size(); ++at) {
      arguments.push_back(folder.path() / std::to_string(at));
      if (at < operands.size()) write_file(arguments.back(), operands[at].byte_view());
    }
    std::vector<Tensor> results;
    for (const char* fill : {"255", "1"}) {
      arguments[0] = fill;
      for (const std::string& fault : said(HostProgram::of(main_, source_)->run("kernel", arguments), "fault"))
        throw InputError("the plugin's kernel {}", fault);
      for (size_t at = 0; at < results_.size(); ++at) {
        const std::string bytes = read_file(arguments[1 + operands.size() + at]);
        if (at == results.size())
          std::ranges::copy(bytes, results.emplace_back(results_[at].type, results_[at].shape).data<char>());
        require(bytes == results[at].byte_view(),
                "the plugin's kernel leaves some of its output {} unwritten, or reads memory that it was not given or "
                "has not written",
                at);
      }
    }
    return results;
  }

 private:
  std::vector<TensorType> results_;
  std::string source_;
  std::string main_;
};

}  // namespace

Plugin::Plugin(const fs::path& file) : file_(file), source_(replace_all(read_file(file), "\r\n", "\n")) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (source_.starts_with(kByteOrderMark)) source_.erase(0, kByteOrderMark.size());
  try {
    for (const std::string& line : split(source_, '\n')) {
      static const std::regex include(R"(^\s*#\s*include)");
      require(!std::regex_search(line, include),
              "a plugin cannot include other files\nCUDA's built-in functions need no header");
    }
    operator_ = replace_all(said(ask(source_, nullptr, {}), "operator").at(0), "::", ".");
  } catch (const InputError& error) {
    throw InputError("--plugin {}: {}", quote(file.string()), error.what());
  }
}

std::shared_ptr<const CustomKernel> Plugin::plan(const OnnxNode& node, const std::vector<TensorType>& operands) const {
  const Answers answers = ask(source_, &node, operands);
  auto kernel = std::make_shared<CustomKernel>(CustomKernel{.name = operator_, .operands = operands});
  read_plan(answers, node, *kernel);
  json data = {{"source", source_}, {"constants", said(answers, "constant")}, {"pointers", pointers_of(*kernel)}};
  const Dims launch{kernel->blocks, kernel->threads, kernel->workspace_bytes};
  const std::string all = data.dump(-1, ' ', false, json::error_handler_t::replace) + format_dims(launch);
  data["scope"] = kernel->scope = "plugin_" + fingerprint(all).substr(0, 12);
  kernel->source = render("plugin/kernel.cu.inja", data);
  kernel->evaluate = Emulated(*kernel, data, source_);
  return kernel;
}

}  // namespace smelt::importer
