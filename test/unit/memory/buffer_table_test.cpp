#include "compiler/plan/memory/buffer_table.h"

#include <gmock/gmock.h>

#include "compiler/support/error.h"

namespace smelt::memory {
namespace {

using namespace std::string_view_literals;

std::string with_offsets(std::string_view file) {
  const BufferTable table = read_buffer_table(file);
  return format_buffer_table(table, pack(table.problem));
}

TEST(BufferTable, ReadsFilesAsSpreadsheetsSaveThem) {
  for (std::string_view file : {
           "id,lower,upper,size\na,-1,2,1048576",
           "\xef\xbb\xbfid,lower,upper,size\r\na,-1,2,1048576\r\n",
           "id\tlower\tupper\tsize\ra\t-1\t+2\t1 048 576\r",
           "sep=;\nThe 3\" plan\n\nid;lower;upper;size;;\n;;;;\na;-1,0;2,00;1.048.576;;\n",
           "\"id\", \"lower\" ,upper,size\n# note\n a ,\u22121,2.0,\"1,048,576.00\"\nid,lower,upper,size\n",
       }) {
    EXPECT_EQ(with_offsets(file), "id,lower,upper,size,offset\na,-1,2,1048576,0\n") << file;
  }
}

TEST(BufferTable, ReadsUtf16) {
  std::string little;
  std::string big;
  for (char16_t unit : u"\ufeffid,lower,upper,size\n\u00e9\U0001f525,0,1,8\n"sv) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  EXPECT_EQ(with_offsets(little), "id,lower,upper,size,offset\n\u00e9\U0001f525,0,1,8,0\n");
  EXPECT_EQ(with_offsets(big), with_offsets(little));
}

TEST(BufferTable, KeepsOtherColumns) {
  EXPECT_EQ(with_offsets("Size;offset;Note;Upper;Lower\n8;5;\"a, \"\"b\"\"\nc\";2;0\n4;;;3;1\n"),
            "Size,offset,Note,Upper,Lower\n8,0,\"a, \"\"b\"\"\nc\",2,0\n4,8,,3,1\n");
}

TEST(BufferTable, NeverWritesAByteOrderMark) {
  EXPECT_EQ(with_offsets("Title\n\xff\xfe,lower,upper,size\n"), "\"\xff\xfe\",lower,upper,size,offset\n");
}

TEST(BufferTable, NamesWhatIsWrong) {
  const std::pair<std::string_view, const char*> cases[] = {
      {"", "no column named lower or upper or size"},
      {"id,lower,upper,bytes\n", "no column named size"},
      {"lower,upper,size,Size\n", "two columns are named \"size\""},
      {"PK\3\4\0"sv, "not a text file"},
      {"\xff\xfe\0\xd8x\0"sv, "UTF-16 text is damaged"},
      {"lower,upper,size\n0,1\n", "line 2, size: the number is missing"},
      {"lower,upper,size\n0,1,1,024\n", "line 2 has 4 cells, and the header 3"},
      {"lower;upper;size\n0;1;1.000\n", "\"1.000\" could have a thousands mark or a fraction"},
      {"lower,upper,size\n0,1,1.5\n", "\"1.5\" is not a whole number"},
      {"lower,upper,size\n0,1,1.05E+06\n", "\"1.05E+06\" is not a whole number"},
      {"id,lower,upper,size\n\"a\nb\",0,1,8\n\nc,0,1,-8\n", "line 5: the size -8 is negative"},
      {"id,lower,upper,size\na,0,1,8\nb,1,2,4\nTotal,1,3,12\n", "line 4 adds up the sizes above it"},
      {"lower,upper,size\n2,1,8\n", "line 2: upper (1) is below lower (2)"},
      {"lower,upper,size,alignment\n0,1,16,16\n0,1,8,\n", "line 2: the alignment 16 does not divide every size"},
  };
  for (const auto& test : cases) {
    EXPECT_THAT([&] { read_buffer_table(test.first); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(test.second)));
  }
}

}  // namespace
}  // namespace smelt::memory
