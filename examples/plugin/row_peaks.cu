// Divides each row by its largest magnitude plus `epsilon`, and gives those magnitudes too. A block takes a row.
constexpr char kOperator[] = "example.RowPeaks";
constexpr int kThreads = 128;

template <typename Node>
__host__ __device__ void plan(Node& node) {
  node.require(node.inputs() == 1 && node.rank(0) > 0 && node.size(0) > 0, "one input, with rows");
  auto peaks = node.shape(0);
  peaks.back() = 1;
  node.output(node.type(0), node.shape(0));
  node.output(node.type(0), peaks);
  node.constant("kWidth", node.extent(0, -1));
  node.constant("kEpsilon", static_cast<float>(node.real("epsilon", 1e-6)));
  node.launch(node.size(0) / node.extent(0, -1), kThreads);
}

template <typename Node>
__device__ void run(const Node& node) {
  __shared__ float of_warp[kThreads / 32];
  const auto* row = node.in0 + blockIdx.x * Node::kWidth;
  float peak = 0;
  for (int i = threadIdx.x; i < Node::kWidth; i += kThreads) peak = fmaxf(peak, fabsf(widen(row[i])));
  for (int mask = 16; mask > 0; mask /= 2) peak = fmaxf(peak, __shfl_xor_sync(0xffffffff, peak, mask));
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = peak;
  __syncthreads();
  for (const float other : of_warp) peak = fmaxf(peak, other);

  for (int i = threadIdx.x; i < Node::kWidth; i += kThreads)
    assign(node.out0[blockIdx.x * Node::kWidth + i], widen(row[i]) / (peak + Node::kEpsilon));
  if (threadIdx.x == 0) assign(node.out1[blockIdx.x], peak);
}
