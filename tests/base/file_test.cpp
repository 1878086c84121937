#include "base/file.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "support/tensors.h"

namespace ingot::test {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

std::span<const std::byte> bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string text_of(const InputFile& file) {
  const std::vector<std::byte> all = file.read_all();
  return {reinterpret_cast<const char*>(all.data()), all.size()};
}

class File : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    path_ = folder_ + "/my fïle";
    write_file(path_, bytes("old"));
  }
  void TearDown() override { fs::remove_all(folder_); }
  auto files_in_folder() const { return std::distance(fs::directory_iterator(folder_), {}); }

  std::string folder_ = ::testing::TempDir() + "ingot-XXXXXX";
  std::string path_;
};

TEST_F(File, IsReplacedOnlyAtCommit) {
  const InputFile opened_before(path_);
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  OutputFile file(path_);
  file.write(bytes("fewer"));
  file.write_at(0, bytes("n"));
  EXPECT_EQ(text_of(InputFile(path_)), "old");
  file.commit();
  EXPECT_EQ(text_of(InputFile(path_)), "newer");
  EXPECT_EQ(text_of(opened_before), "old");
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(File, IsWrittenThroughALink) {
  fs::create_symlink(path_, folder_ + "/link");
  write_file(folder_ + "/link", bytes("new"));
  EXPECT_EQ(text_of(InputFile(path_)), "new");
}

TEST_F(File, SurvivesAFailedWrite) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tiny{4, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  const std::string message = error_of([&] { write_file(path_, bytes("far too long")); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(message, "cannot write '" + path_ + "': File too large");
  EXPECT_EQ(text_of(InputFile(path_)), "old");
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(File, FailuresNameThePathAndTheCause) {
  EXPECT_THAT(error_of([&] { InputFile(folder_ + "/none"); }), HasSubstr("/none': No such file"));
  EXPECT_THAT(error_of([&] { InputFile{folder_}; }), HasSubstr("a directory"));
  EXPECT_THAT(error_of([&] { OutputFile(folder_ + "/a/b"); }), HasSubstr("/a/b': No such file"));
  EXPECT_THAT(error_of([&] { OutputFile{folder_}; }), HasSubstr("Is a directory"));
  const InputFile file(path_);
  EXPECT_THAT(error_of([&] { file.read(2, ~std::uint64_t{0}); }), HasSubstr("it has 3 bytes"));
  fs::resize_file(path_, 9);
  EXPECT_THAT(error_of([&] { file.read_all(); }), HasSubstr("has changed since it was opened"));
}

}  // namespace
}  // namespace ingot::test
