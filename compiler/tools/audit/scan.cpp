// The only file that sees Clang's syntax tree, whose headers are slow to compile.
#include "compiler/tools/audit/scan.h"

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>
#include <clang/Basic/DiagnosticDriver.h>
#include <clang/Basic/DiagnosticSema.h>
#include <clang/Index/USRGeneration.h>
#include <clang/Lex/Lexer.h>
#include <clang/Tooling/Tooling.h>
#include <llvm/Support/SaveAndRestore.h>

#include <mutex>

#include "compiler/support/parallel.h"

namespace smelt::audit {
namespace {

using namespace clang;

bool is_routine_name(StringRef name) {
  return name.consume_front("cudnn") && !name.empty() && llvm::isUpper(name[0]) && !name.ends_with("_t") &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

/// Where a macro is involved, the place in the file at which it, or its argument, is written.
Location locate(const SourceManager& sources, SourceLocation location) {
  const SourceLocation in_file = sources.getFileLoc(location);
  const OptionalFileEntryRef file = sources.getFileEntryRefForID(sources.getFileID(in_file));
  if (!file) return {};
  return {sources.getFileManager().getCanonicalName(*file).str(), sources.getSpellingLineNumber(in_file),
          sources.getSpellingColumnNumber(in_file)};
}

void add_use(Facts& facts, StringRef routine, const SourceManager& sources, SourceLocation location, Use use) {
  if (location.isMacroID()) {
    const auto name = CharSourceRange::getTokenRange(sources.getExpansionLoc(location));
    use.macro = Lexer::getSourceText(name, sources, LangOptions()).str();
  }
  facts.routines[routine.str()].add(locate(sources, location), use);
}

/// A use of a routine that no header declares, as cuDNN may have removed it. The syntax tree has no trace of it.
struct UndeclaredUse {
  std::string routine;
  SourceLocation location;
  UseKind kind;
};

/// What is gathered from one source.
struct Findings {
  Facts facts;
  std::vector<UndeclaredUse> undeclared;
};

class ErrorCollector : public DiagnosticConsumer {
 public:
  explicit ErrorCollector(Findings& findings) : facts_(findings.facts), undeclared_(findings.undeclared) {}

  void HandleDiagnostic(DiagnosticsEngine::Level level, const Diagnostic& error) override {
    // GCC has options that Clang lacks.
    if (level < DiagnosticsEngine::Error || error.getID() == diag::err_drv_unknown_argument ||
        error.getID() == diag::err_drv_unknown_argument_with_suggestion) {
      return;
    }
    SmallString<256> message;
    error.FormatDiagnostic(message);
    std::string place;
    if (error.hasSourceManager() && error.getLocation().isValid()) {
      const SourceManager& sources = error.getSourceManager();
      const StringRef name = message.str().split('\'').second.split('\'').first;
      if (is_about_undeclared_name(error) && is_routine_name(name)) {
        const auto next = Lexer::findNextToken(sources.getSpellingLoc(error.getLocation()), sources, LangOptions());
        const UseKind kind = next && next->is(tok::l_paren) ? UseKind::kCall : UseKind::kReference;
        undeclared_.push_back({name.str(), error.getLocation(), kind});
        return add_use(facts_, name, sources, error.getLocation(), {kind});
      }
      const Location location = locate(sources, error.getLocation());
      place = location.file + ":" + std::to_string(location.line) + ": ";
    }
    facts_.errors.insert(place + message.c_str());
  }

 private:
  static bool is_about_undeclared_name(const Diagnostic& error) {
    return llvm::is_contained<unsigned>(
        {diag::err_undeclared_var_use, diag::err_no_member, diag::ext_implicit_function_decl_c99}, error.getID());
  }

  Facts& facts_;
  std::vector<UndeclaredUse>& undeclared_;
};

class Visitor : public ConstDynamicRecursiveASTVisitor {
 public:
  Visitor(ASTContext& context, Findings& findings)
      : context_(context),
        sources_(context.getSourceManager()),
        facts_(findings.facts),
        undeclared_(findings.undeclared) {
    ShouldVisitTemplateInstantiations = true;
    ShouldVisitImplicitCode = true;
  }

  bool TraverseDecl(const Decl* declaration) override {
    const auto* function = dyn_cast_or_null<FunctionDecl>(declaration);
    if (function == nullptr) return ConstDynamicRecursiveASTVisitor::TraverseDecl(declaration);
    const llvm::SaveAndRestore inside(function_, function);
    const llvm::SaveAndRestore not_throwing(throwing_, false);
    if (function->doesThisDeclarationHaveABody() && !function->isTemplated()) node(function).second.defined = true;
    for (const UndeclaredUse& use : undeclared_) {
      if (function->doesThisDeclarationHaveABody() && !function->isImplicit() &&
          sources_.isPointWithin(use.location, function->getLocation(), function->getEndLoc())) {
        add_use(facts_, use.routine, sources_, use.location, {use.kind, name_of(function)});
      }
    }
    return ConstDynamicRecursiveASTVisitor::TraverseDecl(declaration);
  }

  bool TraverseCXXThrowExpr(const CXXThrowExpr* expression) override {
    const llvm::SaveAndRestore inside(throwing_, true);
    return ConstDynamicRecursiveASTVisitor::TraverseCXXThrowExpr(expression);
  }

  bool TraverseCXXDefaultInitExpr(const CXXDefaultInitExpr* expression) override {
    return TraverseStmt(expression->getExpr());
  }

  bool VisitCXXMethodDecl(const CXXMethodDecl* method) override {
    if (method->isTemplated()) return true;
    for (const CXXMethodDecl* base : method->overridden_methods())
      link(node(base).second, method, method->getLocation());
    return true;
  }

  bool VisitCXXDestructorDecl(const CXXDestructorDecl* destructor) override {
    if (!destructor->doesThisDeclarationHaveABody() || destructor->isTemplated()) return true;
    for (const FieldDecl* field : destructor->getParent()->fields()) destroy(field->getType(), field->getLocation());
    for (const CXXBaseSpecifier& base : destructor->getParent()->bases()) destroy(base.getType(), base.getBeginLoc());
    return true;
  }

  // A call is visited before its callee.
  bool VisitCallExpr(const CallExpr* call) override {
    const Expr* callee = call->getCallee()->IgnoreParenImpCasts();
    callees_.insert(callee);
    if (!follows_calls()) return true;
    if (const FunctionDecl* direct = call->getDirectCallee()) return add_call(direct, call->getExprLoc());
    QualType type = callee->getType();
    if (const auto* member = dyn_cast<BinaryOperator>(callee); member != nullptr && member->isPtrMemOp()) {
      type = member->getRHS()->getType();
    }
    node(function_).second.callees.emplace(pointer_node(type).first, locate(sources_, call->getExprLoc()));
    return true;
  }

  bool VisitCXXConstructExpr(const CXXConstructExpr* construction) override {
    destroy(construction->getType(), construction->getExprLoc());
    return add_call(construction->getConstructor(), construction->getExprLoc());
  }

  bool VisitCXXInheritedCtorInitExpr(const CXXInheritedCtorInitExpr* construction) override {
    return add_call(construction->getConstructor(), construction->getExprLoc());
  }

  bool VisitCXXNewExpr(const CXXNewExpr* creation) override {
    return add_call(creation->getOperatorNew(), creation->getExprLoc());
  }

  bool VisitCXXConversionDecl(const CXXConversionDecl* conversion) override {
    // A lambda that becomes a function pointer.
    if (conversion->getParent()->isLambda() && conversion->isUsed() && !conversion->isTemplated()) {
      link(pointer_node(conversion->getConversionType()).second, conversion->getParent()->getLambdaCallOperator(),
           conversion->getLocation());
    }
    return true;
  }

  bool VisitDeclRefExpr(const DeclRefExpr* reference) override {
    const auto* function = dyn_cast<FunctionDecl>(reference->getDecl());
    if (function == nullptr) return true;
    if (!callees_.contains(reference) && !function->isTemplated()) {
      link(pointer_node(function->getType()).second, function, reference->getLocation());
    }
    if (function->getIdentifier() != nullptr && function->isExternC() && !function->isDefined() &&
        is_routine_name(function->getName())) {
      use(function->getName(), reference, reference->getLocation());
      facts_.routines[function->getName().str()].deprecated |= function->isDeprecated();
    }
    return true;
  }

  /// A call in a template whose arguments' types are still open.
  bool VisitUnresolvedLookupExpr(const UnresolvedLookupExpr* lookup) override {
    const IdentifierInfo* name = lookup->getName().getAsIdentifierInfo();
    if (name == nullptr || !is_routine_name(name->getName())) return true;
    for (const NamedDecl* candidate : lookup->decls()) {
      const auto* function = dyn_cast<FunctionDecl>(candidate->getUnderlyingDecl());
      if (function == nullptr || !function->isExternC() || function->isDefined()) return true;
      facts_.routines[name->getName().str()].deprecated |= function->isDeprecated();
    }
    use(name->getName(), lookup, lookup->getNameLoc());
    return true;
  }

  bool VisitStringLiteral(const StringLiteral* literal) override {
    if (literal->isOrdinary() && is_routine_name(literal->getString())) {
      use(literal->getString(), literal, literal->getBeginLoc());
    }
    return true;
  }

 private:
  using Node = std::pair<const std::string, Function>;

  void use(StringRef routine, const Expr* expression, SourceLocation location) {
    const UseKind kind = isa<StringLiteral>(expression)  ? UseKind::kName
                         : callees_.contains(expression) ? UseKind::kCall
                                                         : UseKind::kReference;
    add_use(facts_, routine, sources_, location, {kind, function_ != nullptr ? name_of(function_) : ""});
  }

  std::string name_of(const NamedDecl* declaration) const {
    const auto* record = dyn_cast<CXXRecordDecl>(declaration);
    std::string name = record != nullptr && record->isLambda() ? "(lambda)" : declaration->getNameAsString();
    for (const DeclContext* scope = declaration->getDeclContext(); scope != nullptr; scope = scope->getParent()) {
      const auto* named = dyn_cast<NamedDecl>(scope);
      const auto* space = dyn_cast<NamespaceDecl>(scope);
      if (named == nullptr || (space != nullptr && (space->isInline() || space->isAnonymousNamespace()))) continue;
      return name_of(named) + "::" + name;
    }
    return name;
  }

  Node& node(const FunctionDecl* function) {
    Node*& known = nodes_[function->getCanonicalDecl()];
    if (known != nullptr) return *known;
    SmallString<256> id;
    index::generateUSRForDecl(function, id);
    // Clang's ids tell neither two lambdas nor two files of one name apart.
    if (!function->isExternallyVisible() || id.empty()) {
      id += locate(sources_, sources_.getLocForStartOfFile(sources_.getMainFileID())).file;
      id += std::to_string(function->getCanonicalDecl()->getID());
    }
    known = &*facts_.functions.try_emplace(id.c_str()).first;
    Function& entry = known->second;
    entry.name = name_of(function);
    entry.in_system_header = sources_.isInSystemHeader(function->getLocation());
    entry.needs_definition = !entry.in_system_header && !function->isExternC() && !function->isImplicit() &&
                             !function->isDefaulted() && !function->isPureVirtual();
    return *known;
  }

  Node& pointer_node(QualType type) {
    if (!type->getPointeeType().isNull()) type = type->getPointeeType();
    if (type->isFunctionProtoType()) type = context_.getFunctionTypeWithExceptionSpec(type, EST_None);
    Node& entry = *facts_.functions.try_emplace(type.getCanonicalType().getAsString()).first;
    entry.second.name = "(a function pointer)";
    entry.second.in_system_header = true;  // An allocation is blamed on the call, and not on taking the address.
    return entry;
  }

  bool follows_calls() const { return function_ != nullptr && !function_->isTemplated() && !throwing_; }

  void link(Function& caller, const FunctionDecl* callee, SourceLocation location) {
    const auto [edge, is_new] = caller.callees.try_emplace(node(callee).first);
    if (is_new) edge->second = locate(sources_, location);
  }

  bool add_call(const FunctionDecl* callee, SourceLocation location) {
    if (follows_calls() && callee != nullptr && !callee->isReservedGlobalPlacementOperator()) {
      link(node(function_).second, callee, location);
    }
    return true;
  }

  void destroy(QualType type, SourceLocation location) {
    const CXXRecordDecl* record = type->getBaseElementTypeUnsafe()->getAsCXXRecordDecl();
    if (record != nullptr && record->hasDefinition()) add_call(record->getDestructor(), location);
  }

  ASTContext& context_;
  const SourceManager& sources_;
  Facts& facts_;
  const std::vector<UndeclaredUse>& undeclared_;
  const FunctionDecl* function_ = nullptr;  ///< The one being traversed.
  bool throwing_ = false;
  llvm::DenseSet<const Expr*> callees_;
  llvm::DenseMap<const FunctionDecl*, Node*> nodes_;
};

class Consumer : public ASTConsumer {
 public:
  explicit Consumer(Findings& findings) : findings_(findings) {}
  void HandleTranslationUnit(ASTContext& context) override { Visitor(context, findings_).TraverseAST(context); }

 private:
  Findings& findings_;
};

class Action : public ASTFrontendAction {
 public:
  explicit Action(Findings& findings) : findings_(findings) {}
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance&, StringRef) override {
    return std::make_unique<Consumer>(findings_);
  }

 private:
  Findings& findings_;
};

Facts scan_one(const std::vector<std::string>& command, const fs::path& folder) {
  const IntrusiveRefCntPtr<llvm::vfs::FileSystem> disk(llvm::vfs::createPhysicalFileSystem());
  if (const std::error_code error = disk->setCurrentWorkingDirectory(folder.string())) {
    return {.errors = {folder.string() + ": " + error.message()}};
  }
  const auto files = llvm::makeIntrusiveRefCnt<FileManager>(FileSystemOptions(), disk);
  Findings findings;
  ErrorCollector errors(findings);
  tooling::ToolInvocation invocation(command, std::make_unique<Action>(findings), files.get());
  invocation.setDiagnosticConsumer(&errors);
  invocation.run();
  return std::move(findings.facts);
}

}  // namespace

Facts scan(const std::vector<Compilation>& compilations, const Toolkit& toolkit) {
  Facts all;
  std::mutex mutex;
  parallel_for(std::ssize(compilations), [&](int64_t index) {
    const Facts facts = scan_one(parse_command(compilations[index], toolkit), compilations[index].folder);
    const std::scoped_lock lock(mutex);
    all.merge(facts);
  });
  return all;
}

}  // namespace smelt::audit
