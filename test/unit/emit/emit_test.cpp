#include "compiler/emit/emit.h"

#include <gmock/gmock.h>

#include "compiler/emit/manifest.h"
#include "compiler/emit/output_folder.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"
#include "test/unit/emit/samples/samples.h"

namespace smelt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

FileTree tree_of(const fs::path& directory) {
  FileTree files;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    files[entry.path().lexically_relative(directory)] = entry.is_directory() ? "" : read_file(entry.path());
  }
  return files;
}

void emit_project(const Program& program, const fs::path& directory, const EmitOptions& options = {}) {
  smelt::emit_project({{.program = program}}, OutputFolder(directory), options, false);
}

FileTree emitted(const Program& program, const EmitOptions& options = {}) {
  const TemporaryDirectory folder;
  emit_project(program, folder.path(), options);
  return tree_of(folder.path());
}

TEST(Names, AnyFileNameGivesAUsableModelName) {
  const std::pair<std::string, std::string> cases[] = {{"resnet-50.v2", "resnet_50_v2"},
                                                       {"3d", "model_3d"},
                                                       {"int", "int_model"},
                                                       {"math", "math_model"},
                                                       {"r", "r_model"},
                                                       {"Exit", "Exit_model"},
                                                       {"__a__b__", "a_b"},
                                                       {"\xe6\xa8\xa1", "model"},
                                                       {"", "model"},
                                                       {"Net", "Net"},
                                                       {std::string(99, 'a') + "_b", std::string(99, 'a')}};
  for (const auto& [text, name] : cases) {
    EXPECT_EQ(model_identifier(text), name);
    EXPECT_NO_THROW(check_model_name(name));
  }
  EXPECT_THAT([] { check_model_name("../x"); }, ThrowsMessage<InputError>(HasSubstr("try --name x")));
  EXPECT_THAT([] { check_model_name("class"); }, ThrowsMessage<InputError>(HasSubstr("keyword")));
}

TEST(Names, LabelsAreDistinctAndSafeOnesAreKept) {
  EXPECT_THAT(file_labels({"a/b", "a:b", "a_b", "a_b_2", "..", "", "a_b", "out.1"}),
              ElementsAre("a_b_3", "a_b_4", "a_b", "a_b_2", "_.", "unnamed", "a_b_5", "out.1"));
  EXPECT_THAT(macro_labels({"x.y", "X_Y", "x_y", "?"}), ElementsAre("X_Y_2", "X_Y", "X_Y_3", "UNNAMED"));
}

TEST(Names, Escapes) {
  EXPECT_EQ(c_string("a\"\\?\n1\xff"), R"("a\"\\\?\0121\377")");
  EXPECT_EQ(comment_text("a\r\nb\\ "), "a  b\\.");
  EXPECT_EQ(cmake_string("${a};\"\\"), R"("\${a}\;\"\\")");
}

TEST(Emit, AnotherProgramReplacesAllOfTheOldOneAndNothingElse) {
  const TemporaryDirectory folder;
  const fs::path& out = folder.path();
  emit_project(samples::with_cudnn("old", "/opt/cudnn"), out);
  write_file(out / "bin/old", "built");
  write_file(out / "tuning.json", "mine");
  write_file(out / "src/notes.txt", "mine");
  emit_project(samples::native("fresh"), out);

  FileTree expected = emitted(samples::native("fresh"));
  expected["tuning.json"] = expected["src/notes.txt"] = "mine";
  EXPECT_TRUE(tree_of(out) == expected);
}

TEST(Emit, NewWeightsTouchOnlyTheWeightsFileAndTheProducts) {
  const TemporaryDirectory folder;
  const fs::path& out = folder.path();
  Program program = samples::native("net");
  emit_project(program, out);
  write_file(out / "bin/net", "built");
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(1);
  for (const auto& entry : fs::recursive_directory_iterator(out)) fs::last_write_time(entry.path(), long_ago);

  emit_project(program, out);
  EXPECT_TRUE(fs::exists(out / "bin/net"));
  program.weights = Tensor(DType::U8, program.weights.shape());
  emit_project(program, out);
  EXPECT_FALSE(fs::exists(out / "bin/net"));
  for (const auto& entry : fs::recursive_directory_iterator(out)) {
    if (entry.is_directory()) continue;
    EXPECT_EQ(entry.last_write_time() > long_ago, entry.path().filename() == "net.weights") << entry.path();
  }
}

TEST(Emit, AForeignFileInTheWayStopsEverything) {
  for (const char* path : {"CMakeLists.txt", "manifest.json", "src/api.cpp", "bin/net"}) {
    const TemporaryDirectory folder;
    write_file(folder.path() / path, "mine");
    const FileTree before = tree_of(folder.path());
    EXPECT_THAT([&] { emit_project(samples::native("net"), folder.path()); },
                ThrowsMessage<InputError>(HasSubstr(path + std::string("\" is in the way"))));
    EXPECT_EQ(tree_of(folder.path()), before);
  }
}

TEST(Emit, AManifestCannotLeadOutOfItsFolder) {
  const TemporaryDirectory folder;
  const fs::path out = folder.path() / "out";
  write_file(folder.path() / "precious", "mine");
  emit_project(samples::native("net"), out);
  write_file(out / kManifestName, replace_all(read_file(out / kManifestName), "src/api.cpp", "../precious"));
  EXPECT_THROW(emit_project(samples::empty("net"), out), InputError);
  EXPECT_TRUE(fs::exists(folder.path() / "precious"));
}

TEST(Emit, TheWeightsLayoutFollowsOffsets) {
  Program program = samples::native("net");
  const std::string before = Project({{.program = program}}, {}).weights_layout;
  program.steps[0].addresses[1].offset = 16;
  EXPECT_NE(Project({{.program = program}}, {}).weights_layout, before);
}

TEST(Emit, StepsShareKernelsAndPlansAndManyKernelsAreSpreadOut) {
  Program program = samples::with_cudnn("net", "/opt/cudnn");
  program.steps.push_back(program.steps[0]);
  program.steps.push_back(program.steps[1]);
  for (int index = 0; index < 11; ++index) {
    Step& step = program.steps.emplace_back(program.steps[0]);
    std::get<Launches>(step.code)[0].name += std::to_string(index);
  }
  const FileTree files = emitted(program);
  EXPECT_THAT(files.at("src/kernels_0.cu"), HasSubstr("// Steps 0, 3\n__global__ void scale("));
  EXPECT_THAT(files.at("CMakeLists.txt"), HasSubstr("ITEMS kernels_0 kernels_1 kernels_2)"));
  EXPECT_EQ(files.at("src/net_plans.bin"), std::string(R"({"axpy": 8})") + '\0');
}

TEST(Emit, TheRunPathHasTheFoldersOfJustTheLibrariesInUse) {
  Program program = samples::with_cudnn("net", "/cudnn");
  program.steps[1].choice.libraries.emplace_back("libnvrtc.so.13");
  program.cudnn.library_paths = {"/blas/libcublasLt.so.13", "/cuda/libnvrtc.so.13.0.88", "/cudnn/libcudnn.so.9"};
  EXPECT_THAT(Project({{.program = program}}, {}).library_folders, ElementsAre("/cudnn", "/cuda"));
}

TEST(Emit, ClustersNeedAToolkitWithAsynchronousStores) {
  Program program = samples::native("net");
  EXPECT_THAT(emitted(program).at("CMakeLists.txt"), HasSubstr("CUDAToolkit 12 REQUIRED"));
  std::get<Launches>(program.steps[1].code)[0].cluster = 2;
  EXPECT_THAT(emitted(program).at("CMakeLists.txt"), HasSubstr("CUDAToolkit 12.1 REQUIRED"));
}

TEST(Emit, OnlyHopperAndLaterStartEarly) {
  Program program = samples::native("net");
  std::get<Launches>(program.steps[1].code)[0].launches_early = true;
  EXPECT_THAT(emitted(program).at("src/steps.cpp"), HasSubstr("Start::Early"));
  program.target = GpuModel::typical(89);
  EXPECT_THAT(emitted(program).at("src/steps.cpp"), Not(HasSubstr("Start::Early")));
}

}  // namespace
}  // namespace smelt
