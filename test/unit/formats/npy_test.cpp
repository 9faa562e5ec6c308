#include "compiler/support/formats/npy.h"

#include <gmock/gmock.h>

#include "compiler/support/error.h"
#include "runtime/executable/npy.h"

namespace smelt {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

Tensor read(const std::string& contents) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "a.npy", contents);
  return read_npy(folder.path() / "a.npy");
}

TEST(Npy, EveryTypeAndRankSurvivesARoundTrip) {
  const TemporaryDirectory folder;
  for (int type = 0; type <= static_cast<int>(DType::F64); ++type) {
    for (const Shape& shape : {Shape{}, Shape{3}, Shape{2, 0}, Shape{2, 1, 3}}) {
      Tensor written(static_cast<DType>(type), shape);
      for (int64_t i = 0; i < written.size(); ++i) written.set_integer(i, i + 1);
      write_npy(folder.path() / "a.npy", written);
      const Tensor back = read_npy(folder.path() / "a.npy");
      EXPECT_EQ(back.type(), written.type());
      EXPECT_EQ(back.shape(), shape);
      EXPECT_EQ(back.byte_view(), written.byte_view());
      EXPECT_EQ(runtime::traits_of(static_cast<runtime::ElementType>(type)).size, size_of(written.type()));
    }
  }
}

TEST(Npy, WritesTheHeaderAsNumPyDoes) {
  const std::string text = "{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }";
  EXPECT_EQ(runtime::npy_header(runtime::ElementType::F32, {3}), npy(text + std::string(60, ' ') + "\n", ""));
}

TEST(Npy, ReadsBigEndianFortranOrderInEveryVersion) {
  for (const char version : {1, 2, 3}) {
    const Tensor tensor =
        read(npy("{'shape': (2L, 3L), \"descr\": '>i2', 'fortran_order': True}", "\0\1\0\4\0\2\0\5\0\3\1\6"s, version));
    EXPECT_THAT(tensor.shape(), ElementsAre(2, 3));
    EXPECT_THAT(tensor.integers(), ElementsAre(1, 2, 3, 4, 5, 262));
  }
}

TEST(Npy, BooleansBecomeZeroOrOne) {
  EXPECT_EQ(read(npy("{'descr': '|b1', 'fortran_order': False, 'shape': (2,)}", "\0\xff"s)).byte_view(), "\0\1"s);
}

TEST(Npy, NamesWhatIsWrong) {
  const auto file = [](const std::string& descr, const std::string& shape, const std::string& data = "") {
    return npy("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + "}", data);
  };
  const std::pair<std::string, std::string> cases[] = {
      {"", "is not a .npy file"},
      {"PK\3\4", "such as .npz"},
      {"\x93NUMPY\1", "cut short"},
      {file("'<f4'", "(1,)").substr(0, 30), "cut short"},
      {npy("{}", "", 4), "version 4"},
      {npy("{'descr': '<f4'}", ""), "damaged"},
      {file("'<f4'", "(-1,)"), "damaged"},
      {file("'<f4'", "(1 2)"), "damaged"},
      {file("''", "()"), "type \"\""},
      {file("'<c8'", "()"), "type \"c8\""},
      {file("[('a', '<f4')]", "()"), "structured"},
      {file("'<f4'", "(4294967296, 4294967296)"), "overflows"},
      {file("'<f4'", "(1000000000000,)", "abcd"), "holds 4 bytes of data, but its header announces 4000000000000"},
      {file("'<f4'", "()", "abcde"), "holds 5 bytes"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { read(bad.first); }, ThrowsMessage<InputError>(HasSubstr(bad.second)));
  }
}

}  // namespace
}  // namespace smelt
