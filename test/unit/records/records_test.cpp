#include "compiler/tune/records.h"

#include <gmock/gmock.h>

#include "compiler/support/child_process.h"
#include "compiler/support/error.h"
#include "compiler/support/text.h"

namespace smelt {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

RecordKey native_key(const std::string& signature, const std::string& version = "1") {
  return {"Test GPU", signature, BackendId::Native, version};
}

Record taking(double time_us) {
  return {{90}, "map", {{.candidate = {BackendId::Native, "plain"}, .time_us = time_us}}};
}

class RecordsFile : public testing::Test {
 protected:
  TemporaryDirectory folder;
  fs::path file = folder.path() / "tuning.json";
  const std::string version1 = read_file(INPUTS "/version1.json");
  const RecordKey conv{"Test GPU", "first line\nsecond line", BackendId::Cudnn, "9.19.0"};

  void save_one(const RecordKey& key, const Record& record) {
    Records records(file);
    records.put(key, record);
    records.save();
  }
};

// Users commit these files, so Inputs/version1.json must open in every later smelt. Never edit it.
TEST_F(RecordsFile, FormatVersionOneOpens) {
  const Records records(INPUTS "/version1.json");
  EXPECT_THAT(records.gpus(), ElementsAre(FieldsAre("Test GPU", GpuModel{90})));
  EXPECT_EQ(records.choice("net fp16 on Test GPU 1x8x4x4"), "jit (32.0 MiB of libraries)");
  ASSERT_NE(records.find(conv), nullptr);
  EXPECT_THAT(records.find(conv)->candidates,
              ElementsAre(FieldsAre(Candidate{BackendId::Cudnn, "eng4", {{"jit", 1}}}, "", 2.5, 512,
                                    ElementsAre("libcudnn.so.9"), false, ElementsAre(3)),
                          FieldsAre(Candidate{BackendId::Cudnn, "eng5"}, "", 3.0, 0, IsEmpty(), true, IsEmpty()),
                          Field(&Measurement::rejection, "crashed")));
}

TEST_F(RecordsFile, WritesBackEveryFieldFastestFirst) {
  const Records original(INPUTS "/version1.json");
  Record record = *original.find(conv);
  std::ranges::reverse(record.candidates);
  Records copy(file);
  copy.put(conv, record);
  copy.put_choice("net fp16 on Test GPU 1x8x4x4", "jit (32.0 MiB of libraries)");
  copy.save();
  EXPECT_EQ(read_file(file), version1);
}

TEST_F(RecordsFile, KeepsTheMultiprocessorsThatPlansWereBuiltFor) {
  save_one(native_key("a"), taking(1));
  save_one(conv, {.gpu = {.sm = 90, .multiprocessors = 132}});
  save_one(native_key("z"), taking(1));
  EXPECT_THAT(Records(file).gpus(), ElementsAre(FieldsAre("Test GPU", GpuModel{90, 132})));
}

TEST_F(RecordsFile, KeepsTheModelOfTheGpu) {
  const GpuModel stand_in = GpuModel::typical(90).standing_in_for(75);
  save_one(native_key("a"), {.gpu = stand_in});
  EXPECT_THAT(Records(file).gpus(), ElementsAre(FieldsAre("Test GPU", GpuModel{75, 132, 64 << 10, 50 << 20, 90})));
}

TEST_F(RecordsFile, KeepsAwkwardText) {
  const RecordKey key{"a \"GPU\" \\ é", "\n\ttwo\n\nlines\n", BackendId::Native, "1"};
  save_one(key, taking(0.1 + 0.2));
  const Records records(file);
  ASSERT_NE(records.find(key), nullptr);
  EXPECT_EQ(records.find(key)->candidates.at(0).time_us, 0.1 + 0.2);
}

TEST_F(RecordsFile, SavingNothingWritesNothing) {
  Records(file).save();
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(RecordsFile, AWriterKeepsWhatAnotherSavedMeanwhile) {
  save_one(native_key("old"), taking(1));
  Records slow(file);
  save_one(native_key("old"), taking(2));
  slow.put(native_key("new"), taking(3));
  slow.save();
  const Records merged(file);
  EXPECT_EQ(merged.find(native_key("old"))->candidates.at(0).time_us, 2);
  EXPECT_NE(merged.find(native_key("new")), nullptr);
}

TEST_F(RecordsFile, TwoProcessesShareAFile) {
  constexpr int kEach = 25;
  const auto writer = [&](const std::string& name) {
    return [&, name](const ChildProcess::Send& /*send*/) {
      Records records(file);
      for (int i = 0; i < kEach; ++i) {
        records.put(native_key(name + std::to_string(i)), taking(1));
        records.save();
      }
    };
  };
  ChildProcess first(writer("a"));
  ChildProcess second(writer("b"));
  for (ChildProcess* child : {&first, &second}) {
    child->receive(std::nullopt);
    EXPECT_EQ(child->failure(), "");
  }
  const Records merged(file);
  for (int i = 0; i < kEach; ++i) {
    for (const std::string name : {"a", "b"}) EXPECT_NE(merged.find(native_key(name + std::to_string(i))), nullptr);
  }
}

TEST_F(RecordsFile, NewKernelsReplaceOldOnesButCudnnVersionsStay) {
  write_file(file, version1);
  RecordKey newer_cudnn = conv;
  newer_cudnn.version = "9.20.0";
  save_one(native_key(conv.signature, "old"), taking(1));
  save_one(native_key("other task", "old"), taking(1));
  save_one(newer_cudnn, {90});
  save_one(native_key(conv.signature, "new"), taking(1));
  const Records records(file);
  EXPECT_EQ(records.find(native_key(conv.signature, "old")), nullptr);
  for (const RecordKey& key : {conv, newer_cudnn, native_key(conv.signature, "new"), native_key("other task", "old")}) {
    EXPECT_NE(records.find(key), nullptr) << key.signature << " " << key.version;
  }
}

TEST_F(RecordsFile, DamageIsNamedAndNeverOverwritten) {
  const std::pair<const char*, const char*> edits[] = {
      {"\"records\"", "<<<<<<< HEAD\n\"records\""},
      {"\"records\"", "\"recrods\""},
      {"\"format_version\": 1", "\"format_version\": 0"},
      {"\"format_version\": 1", "\"format_version\": 1.5"},
      {"\"sm\":90", "\"sm\":-90"},
      {"\"sm\":90", "\"sm\":4294967386"},
      {"\"gpu\":\"Test GPU\"", "\"gpu\":\"\""},
      {"\"cudnn\"", "\"cublas\""},
      {"2.5", "-2.5"},
      {"2.5", "\"fast\""},
      {"512", "-512"},
      {"libcudnn.so.9", "../libcudnn.so.9"},
  };
  std::vector<std::string> texts{"", "[]", version1.substr(0, version1.size() / 2)};
  for (const auto& [from, to] : edits) texts.push_back(replace_all(version1, from, to));
  for (const std::string& text : texts) {
    SCOPED_TRACE(text);
    fs::remove(file);
    Records opened_before(file);
    opened_before.put(native_key("new"), taking(1));
    write_file(file, text);
    const auto refuses = ThrowsMessage<InputError>(AllOf(HasSubstr(file.string()), HasSubstr("are damaged")));
    EXPECT_THAT([&] { return Records(file); }, refuses);
    EXPECT_THAT([&] { opened_before.save(); }, refuses);
    EXPECT_EQ(read_file(file), text);
  }
}

TEST_F(RecordsFile, ANewerFormatIsRefused) {
  write_file(file, R"({"format_version": 2, "records": "elsewhere"})");
  EXPECT_THAT([&] { return Records(file); }, ThrowsMessage<InputError>(HasSubstr("have format version 2")));
}

TEST_F(RecordsFile, SavingFollowsALink) {
  const fs::path real = folder.path() / "real.json";
  write_file(real, version1);
  fs::create_symlink(real, file);
  save_one(native_key("new"), taking(1));
  EXPECT_TRUE(fs::is_symlink(file));
  EXPECT_NE(Records(real).find(native_key("new")), nullptr);
}

TEST_F(RecordsFile, ThePlanCacheLiesBesideTheFile) {
  EXPECT_EQ(Records(file).plan_directory(), folder.path() / "tuning.plans");
  EXPECT_NE(Records(folder.path() / "tuning.plans").plan_directory(), folder.path() / "tuning.plans");
}

TEST_F(RecordsFile, APlanBelongsToOneGpuTaskVersionAndCandidate) {
  const Records records(file);
  const Candidate engine{BackendId::Cudnn, "eng4", {{"tile", 1}}};
  const fs::path path = records.plan_path(conv, engine);
  EXPECT_NE(path, records.plan_path(conv, {BackendId::Cudnn, "eng4", {{"tile", 2}}}));
  for (std::string RecordKey::* field : {&RecordKey::gpu, &RecordKey::signature, &RecordKey::version}) {
    RecordKey other = conv;
    other.*field += "x";
    EXPECT_NE(path, records.plan_path(other, engine));
  }
}

}  // namespace
}  // namespace smelt
