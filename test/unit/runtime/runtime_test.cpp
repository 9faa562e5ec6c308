#include <dlfcn.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "compiler/support/files.h"
#include "runtime/instance.h"
#include "runtime/weights_format.h"
#include "test/unit/runtime/mock/kernel.h"
#include "test/unit/runtime/mock/mock.h"

namespace smelt::runtime {
namespace {

using mock::counts;
using mock::machine;
using testing::ElementsAre;
using testing::HasSubstr;

// The program: y = (x * w + 2 * w)[i], with w = 1, 2, 3, 4. Its second variant has half of x.

void scale(const float* x, const float* w, float* y) { y[threadIdx.x] = x[threadIdx.x] * w[threadIdx.x]; }

void pick(const float* x, const int* i, float* y, int* fault) {
  const bool valid = i[threadIdx.x] >= 0 && i[threadIdx.x] < 4;
  if (!valid) *fault = 1;
  y[threadIdx.x] = valid ? x[i[threadIdx.x]] : 0;
}

const void* const kScale = reinterpret_cast<const void*>(&scale);
const void* const kPick = reinterpret_cast<const void*>(&pick);
constexpr Address kScaleArguments[] = {input(0, 0), weights(0), arena(0)};
constexpr Address kAddArguments[] = {arena(0), weights(0), arena(256)};
constexpr Address kPickArguments[] = {arena(256), input(1, 0), output(0, 0), fault_word()};
constexpr float kScalars[] = {2};
constexpr Step kAdd{"add", "", kAddArguments, {}, PlanCall{0, arena(512), kScalars}};
constexpr Kernel kPickKernel[] = {{&kPick, 1, 2, 0, Start::Early}};
constexpr Kernel kNoKernel[] = {{&kScale, 0, 4}};
constexpr Kernel kScaleKernel[] = {{&kScale, 1, 4, 100'000, Start::Early}};
constexpr Kernel kHalfScaleKernel[] = {{&kScale, 1, 2, 60'000}};
constexpr Step kPickStep{"pick", "", kPickArguments, kPickKernel};
constexpr Step kSteps[] = {
    {"nothing", "", kScaleArguments, kNoKernel}, {"scale", "", kScaleArguments, kScaleKernel}, kAdd, kPickStep};
constexpr Step kHalfSteps[] = {{"scale", "", kScaleArguments, kHalfScaleKernel}, kAdd, kPickStep};

// Without cuDNN: y = x * w + x, in one step of two launches.

void add_input(const float* x, const float* /*w*/, float* y) { y[threadIdx.x] += x[threadIdx.x]; }

const void* const kAddInput = reinterpret_cast<const void*>(&add_input);
constexpr Address kDirectArguments[] = {input(0, 0), weights(0), output(0, 0)};
constexpr Kernel kTwoKernels[] = {{&kScale, 1, 2, 150'000}, {&kAddInput, 1, 2}};
constexpr Kernel kModestKernels[] = {{&kScale, 1, 2, 90'000}, {&kAddInput, 1, 2}};
constexpr Step kTwoLaunches[] = {{"both", "", kDirectArguments, kTwoKernels}};
constexpr Step kModestLaunches[] = {{"both", "", kDirectArguments, kModestKernels}};

constexpr int64_t kFour[] = {4};
constexpr int64_t kTwo[] = {2};
constexpr Port kInputs[] = {{"x", "x", ElementType::F32, kFour, 16}, {"i", "i", ElementType::I32, kTwo, 8}};
constexpr Port kHalfInputs[] = {{"x", "x", ElementType::F32, kTwo, 8}, kInputs[1]};
constexpr Port kOutputs[] = {{"y", "y", ElementType::F32, kTwo, 8}};
constexpr Variant kVariants[] = {{kInputs, kOutputs, kSteps}, {kHalfInputs, kOutputs, kHalfSteps}};

constexpr char kLayout[] = "0123456789abcdef0123456789abcdef";
constexpr char kJson[] = R"({"axpy": 4})";
constexpr Bytes kPlans[] = {{kJson, sizeof kJson}};
constexpr const char* kLibraries[] = {"libcudnn_engines_runtime_compiled.so.9"};

std::string weights_file(const std::array<float, 4>& values, const std::string& layout = kLayout) {
  const std::string bytes(reinterpret_cast<const char*>(values.data()), sizeof values);
  WeightsHeader header;
  layout.copy(header.layout, sizeof header.layout);
  header.bytes = bytes.size();
  header.checksum = weights_checksum(bytes.data(), bytes.size());
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + bytes;
}

/// One run's buffers.
struct Frame {
  explicit Frame(float value = 1) : x{value, value, value, value} {}
  Buffers buffers() const { return {inputs, outputs}; }

  alignas(16) float x[4];
  alignas(16) int i[2] = {3, 0};
  alignas(16) float y[2] = {};
  const void* inputs[2] = {x, i};
  void* outputs[1] = {y};
};

auto fails_with(Status status, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::status, status), testing::Property(&Error::what, HasSubstr(text))));
}

class Runtime : public testing::Test {
 protected:
  ~Runtime() override {
    stream_.reset();
    EXPECT_EQ(counts().created, counts().destroyed) << "something leaked";
    machine() = {};
  }

  std::shared_ptr<const Model> model(const ModelOptions& options = {}) {
    return std::make_shared<const Model>(program_, options);
  }
  std::shared_ptr<const Model> model_with(const std::string& file) {
    return model({.weights = {.contents = {file.data(), file.size()}}});
  }
  cudaStream_t stream() const { return stream_.get(); }

  std::string weights_ = weights_file({1, 2, 3, 4});
  Cudnn cudnn_{load_cudnn, 91900, kLibraries, kPlans};
  Program program_{"test", 90, 768, {16, kLayout, {weights_.data(), weights_.size()}}, &cudnn_, kVariants, true};
  Stream stream_ = create_stream();
};

TEST_F(Runtime, QueuedRunsKeepTheirOwnBuffers) {
  Instance instance(model(), {});
  Frame first(1), second(10);
  instance.run(0, first.buffers(), stream());
  instance.run(0, second.buffers(), stream());
  instance.synchronize(stream());
  EXPECT_THAT(first.y, ElementsAre(12, 3));
  EXPECT_THAT(second.y, ElementsAre(48, 12));
}

TEST_F(Runtime, RunsPatchOnlyWhatChangedAndCreateNothing) {
  Instance instance(model(), {});
  Frame frame, other;
  const int created = counts().created;
  const int launches = counts().kernel_launches;
  const auto updates_for_a_run = [&] {
    const int before = counts().node_updates;
    instance.run(0, frame.buffers(), stream());
    return counts().node_updates - before;
  };
  EXPECT_EQ(updates_for_a_run(), 2);
  EXPECT_EQ(updates_for_a_run(), 0);
  frame.outputs[0] = other.y;
  EXPECT_EQ(updates_for_a_run(), 1);
  EXPECT_EQ(counts().created, created);
  EXPECT_EQ(counts().kernel_launches, launches);
}

TEST_F(Runtime, NeitherAFailedPatchNorAnEnqueueLeavesTheGraphStale) {
  Instance instance(model(), {});
  Frame first(1), second(10), third(100);
  instance.run(0, first.buffers(), stream());
  machine().failing_function = "cudaGraphExecKernelNodeSetParams";
  machine().calls_before_failure = 1;
  EXPECT_THAT([&] { instance.run(0, second.buffers(), stream()); }, fails_with(Status::Failure, "new buffers"));
  instance.run(0, third.buffers(), stream(), Instance::kAllSteps);
  instance.run(0, first.buffers(), stream());
  instance.run(0, second.buffers(), stream());
  instance.synchronize(stream());
  EXPECT_THAT(first.y, ElementsAre(12, 3));
  EXPECT_THAT(second.y, ElementsAre(48, 12));
  EXPECT_THAT(third.y, ElementsAre(408, 102));
}

TEST_F(Runtime, RunJoinsTheCallersCapture) {
  Instance instance(model(), {.host_runs = true});
  Frame frame;
  const Graph graph(stream(), [&] {
    instance.run(0, frame.buffers(), stream());
    EXPECT_THAT([&] { instance.run_host(0, frame.buffers(), stream()); },
                fails_with(Status::InvalidArgument, "cannot be captured"));
  });
  EXPECT_THAT(frame.y, ElementsAre(0, 0));
  graph.launch(stream());
  instance.synchronize(stream());
  EXPECT_THAT(frame.y, ElementsAre(12, 3));
}

TEST_F(Runtime, TheFirstLaunchIsNeverEarly) {
  Instance instance(model(), {});
  Frame frame;
  const int before = counts().early_launches;
  instance.run(0, frame.buffers(), stream(), 2);
  EXPECT_EQ(counts().early_launches, before);
  instance.run(0, frame.buffers(), stream(), Instance::kAllSteps);
  EXPECT_EQ(counts().early_launches, before + 1);
}

TEST_F(Runtime, ABadIndexIsReportedOnce) {
  Instance instance(model(), {.host_runs = true});
  Frame good, bad;
  bad.i[1] = 4;
  EXPECT_THAT([&] { instance.run_host(0, bad.buffers(), stream()); }, fails_with(Status::IndexOutOfRange, "the run"));
  instance.run(0, bad.buffers(), stream());
  cudaStreamSynchronize(stream());
  EXPECT_THAT([&] { instance.run(0, good.buffers(), stream()); },
              fails_with(Status::IndexOutOfRange, "an earlier run"));
  instance.run_host(0, good.buffers(), stream());
  EXPECT_THAT(good.y, ElementsAre(12, 3));
}

TEST_F(Runtime, RefusesBadBuffers) {
  alignas(256) char arena[768];
  Instance instance(model(), {arena, sizeof arena});
  Frame frame;
  const auto run = [&] { instance.run(0, frame.buffers(), stream()); };
  const auto refused = [](const char* text) { return fails_with(Status::InvalidArgument, text); };
  EXPECT_THAT([&] { instance.run(2, frame.buffers(), stream()); }, refused("no variant 2"));
  EXPECT_THAT([&] { instance.run(0, {}, stream()); }, refused("array of inputs is null"));
  EXPECT_THAT([&] { instance.run_host(0, frame.buffers(), stream()); }, refused("set host_runs"));
  frame.outputs[0] = nullptr;
  EXPECT_THAT(run, refused("output 0 (y) is null"));
  frame.outputs[0] = frame.y + 1;
  EXPECT_THAT(run, refused("not a multiple of 16"));
  frame.outputs[0] = frame.x;
  EXPECT_THAT(run, refused("y overlaps input 0 (x)"));
  frame.outputs[0] = arena + 752;
  EXPECT_THAT(run, refused("the arena overlaps output 0 (y)"));
  EXPECT_THAT([&] { Instance(model(), {arena, 767}); }, refused("has 767 bytes, and the model needs 768"));
  EXPECT_THAT([&] { Instance(model(), {arena + 16, 768}); }, refused("not a multiple of 256"));
}

TEST_F(Runtime, VariantsShareAnInstance) {
  const int64_t one = 1, three = 3, five = 5;
  for (const auto& [extent, variant] : {std::pair{&one, 1}, {&three, 0}, {&five, -1}}) {
    const int64_t* shapes[] = {extent, nullptr};
    EXPECT_EQ(find_variant(program_, shapes), variant);
  }
  Instance instance(model(), {.host_runs = true});
  Frame frame;
  frame.i[0] = 1;
  instance.run_host(1, frame.buffers(), stream());
  EXPECT_THAT(frame.y, ElementsAre(6, 3));
}

TEST_F(Runtime, ThreadsShareAModel) {
  const auto shared = model();
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, value = static_cast<float>(thread)] {
      Instance instance(shared, {.host_runs = true});
      Frame frame(value);
      instance.run_host(0, frame.buffers(), create_stream().get());
      EXPECT_THAT(frame.y, ElementsAre(4 * value + 8, value + 2));
    });
  }
}

TEST_F(Runtime, AThreadWithoutAContextGetsNoneOnAnotherGpu) {
  mock::Driver& driver = mock::driver();
  driver.primaries[0].active = false;
  std::jthread([&] {
    Frame frame;
    Instance(model({.device = 1}), {.host_runs = true}).run_host(0, frame.buffers(), stream());
    EXPECT_THAT(driver.stack(), ElementsAre());
  }).join();
  EXPECT_EQ(counts().last_launch_context, &driver.primaries[1]);
  EXPECT_FALSE(driver.primaries[0].active);
}

TEST_F(Runtime, TheCallersContextStaysAndServesItsOwnGpu) {
  std::jthread([&] {
    mock::Context below{0}, own{1};
    mock::driver().stack() = {&below, &own};
    for (const int device : {-1, 0, 1}) {
      Frame frame;
      Instance(model({.device = device}), {.host_runs = true}).run_host(0, frame.buffers(), stream());
      EXPECT_THAT(mock::driver().stack(), ElementsAre(&below, &own));
      EXPECT_EQ(counts().last_launch_context, device == 0 ? &mock::driver().primaries[0] : &own);
    }
  }).join();
}

TEST_F(Runtime, EveryCudnnHandleIsDestroyedUnderTheLockAndInItsContext) {
  static int destroyed = 0;
  auto shared = model({.device = 1});
  auto& hook = *static_cast<void (**)()>(dlsym(dlopen("libcudnn.so.9", RTLD_LAZY), "mock_on_destroy"));
  hook = [] {
    const int file = open("/proc/self/fd", O_RDONLY);
    EXPECT_NE(flock(file, LOCK_EX | LOCK_NB), 0) << "the lock is free";
    close(file);
    EXPECT_EQ(mock::driver().stack().back()->device, 1);
    ++destroyed;
  };
  machine().failing_function = "cudaGraphInstantiateWithFlags";
  EXPECT_THROW(Instance(shared, {}), Error);
  EXPECT_NO_THROW(Instance(shared, {}));
  shared.reset();
  constexpr Bytes kUnknownPlans[] = {{"{}", 3}};
  cudnn_.plans = kUnknownPlans;
  EXPECT_THROW(model({.device = 1}), Error);
  hook = nullptr;
  EXPECT_EQ(destroyed, 4);
}

TEST_F(Runtime, PlansNeedALikeGpu) {
  cudnn_.multiprocessors = 132;
  EXPECT_NO_THROW(model());
  machine().multiprocessors = 114;
  EXPECT_THAT([&] { model(); }, fails_with(Status::WrongDevice, "with 132 multiprocessors, but GPU 0 has 114"));
  cudnn_.multiprocessors = 0;
  EXPECT_NO_THROW(model());
}

TEST_F(Runtime, EveryLaunchOfAStepFollowsTheCallersBuffers) {
  const Variant variants[] = {{kInputs, kOutputs, kTwoLaunches}};
  program_.cudnn = nullptr;
  program_.variants = variants;
  Instance instance(model(), {});
  Frame first(1), second(10);
  instance.run(0, first.buffers(), stream());
  instance.run(0, second.buffers(), stream());
  instance.synchronize(stream());
  EXPECT_THAT(first.y, ElementsAre(2, 3));
  EXPECT_THAT(second.y, ElementsAre(20, 30));
}

TEST_F(Runtime, KernelsRunOnLaterGpusOfTheirGeneration) {
  const Variant modest[] = {{kInputs, kOutputs, kModestLaunches}};
  const Variant large[] = {{kInputs, kOutputs, kTwoLaunches}};
  const auto load = [&](int built, int found) {
    program_.sm = built;
    machine().sm = found;
    model();
  };
  EXPECT_THAT([&] { load(80, 89); }, fails_with(Status::WrongDevice, "--target sm_89")) << "cuDNN's plans do not";
  program_.cudnn = nullptr;
  program_.variants = modest;
  EXPECT_NO_THROW(load(80, 89));
  EXPECT_THAT([&] { load(86, 80); }, fails_with(Status::WrongDevice, "--target sm_80"));
  EXPECT_THAT([&] { load(80, 90); }, fails_with(Status::WrongDevice, "--target sm_90"));
  program_.variants = large;
  EXPECT_NO_THROW(load(80, 80));
  EXPECT_THAT([&] { load(80, 89); }, fails_with(Status::WrongDevice, "150000 bytes of shared memory"));
}

TEST_F(Runtime, AnOlderDriverStartsNothingEarly) {
  const auto shared = model();
  machine().driver = 12020;
  const int before = counts().early_launches;
  Frame frame;
  Instance(shared, {}).run(0, frame.buffers(), create_stream().get(), Instance::kAllSteps);
  EXPECT_EQ(counts().early_launches, before);
}

TEST_F(Runtime, ACapturedRunIsOrderedWithNothingOutsideItsCapture) {
  Instance instance(model(), {});
  Frame before(10), frame;
  const Stream side = create_stream();
  const cudaStream_t others[] = {side.get(), nullptr};
  instance.run_among(0, before.buffers(), stream(), others, 1);
  const Graph graph(stream(), [&] { instance.run_among(0, frame.buffers(), stream(), others, 2); });
  graph.launch(stream());
  instance.synchronize(stream());
  EXPECT_THAT(before.y, ElementsAre(48, 12));
  EXPECT_THAT(frame.y, ElementsAre(12, 3));
}

TEST_F(Runtime, AFailedCreationLeavesNothingBehind) {
  const auto create = [&] { Instance(model(), {.host_runs = true}); };
  for (const auto& [function, calls, status] : {std::tuple{"cudaMalloc", 4, Status::OutOfMemory},
                                                {"cudaLaunchKernelExC", 4, Status::Failure},
                                                {"cudaGraphInstantiateWithFlags", 2, Status::OutOfMemory}}) {
    for (int call = 0; call < calls; ++call) {
      machine().failing_function = function;
      machine().calls_before_failure = call;
      EXPECT_THAT(create, fails_with(status, "cannot")) << function << " " << call;
    }
  }
}

TEST_F(Runtime, NamesWhatIsWrongWithCudnn) {
  const auto create = [&] { model(); };
  constexpr Bytes kUnknownPlans[] = {{"{}", 3}};
  cudnn_.plans = kUnknownPlans;
  EXPECT_THAT(create, fails_with(Status::Failure, "restore a plan: CUDNN_STATUS_BAD_PARAM\nthe mock's last words"));
  constexpr const char* kMissing[] = {"libcudnn_absent.so.9"};
  cudnn_.libraries = kMissing;
  EXPECT_THAT(create, fails_with(Status::BadLibrary, "cannot load libcudnn_absent.so.9"));
  cudnn_.version = 91401;
  EXPECT_THAT(create, fails_with(Status::BadLibrary, "needs cuDNN 9.14.1 exactly"));
  EXPECT_THAT(create, fails_with(Status::BadLibrary, "is cuDNN 9.19.0\nthe process had already loaded"));
}

TEST_F(Runtime, TakesOtherWeightsOfTheSameLayout) {
  const TemporaryDirectory folder;
  const fs::path path = folder.path() / "new.weights";
  write_file(path, weights_file({10, 20, 30, 40}));
  for (const auto& refitted : {model({.weights = {path.c_str()}}), model_with(read_file(path))}) {
    Frame frame;
    Instance(refitted, {.host_runs = true}).run_host(0, frame.buffers(), stream());
    EXPECT_THAT(frame.y, ElementsAre(120, 30));
  }
}

TEST_F(Runtime, RefusesEveryDamagedWeightsFile) {
  const auto bad = [](const char* text) { return fails_with(Status::BadWeights, text); };
  for (size_t at = 0; at < weights_.size(); ++at) {
    std::string file = weights_;
    EXPECT_THAT([&] { model_with(file.substr(0, at)); }, bad(at < sizeof(WeightsHeader) ? "not a smelt" : "damaged"));
    file[at] ^= 1;
    EXPECT_THAT([&] { model_with(file); }, bad("")) << at;
  }
  EXPECT_THAT([&] { model_with(weights_file({1, 2, 3, 4}, "another")); }, bad("laid out for another model"));
  EXPECT_THAT([&] { model({.weights = {"/"}}); }, bad("not a smelt weights file"));
  program_.weights.built_in_file = {};
  EXPECT_THAT([&] { model(); }, bad("cannot find test.weights"));
}

TEST(WeightsChecksum, SeesEveryBitAndTheOrderOfWords) {
  std::string bytes(100, '\0');
  bytes[0] = 1;
  const uint64_t sum = weights_checksum(bytes.data(), bytes.size());
  for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
    std::string changed = bytes;
    changed[bit / 8] ^= 1 << bit % 8;
    EXPECT_NE(weights_checksum(changed.data(), changed.size()), sum);
  }
  std::swap(bytes[0], bytes[8]);
  EXPECT_NE(weights_checksum(bytes.data(), bytes.size()), sum);
}

}  // namespace
}  // namespace smelt::runtime
