#include "compiler/tools/audit/replacements.h"

#include <regex>

namespace smelt::audit {
namespace {

struct Rule {
  const char* routines;  ///< A regular expression for the whole name after "cudnn".
  int removed_in;
  const char* advice;
};

/// The first rule that matches holds. Whether a routine that is still there is deprecated, its header says.
constexpr Rule kRules[] = {
    {"GetConvolution(Forward|BackwardData|BackwardFilter)Algorithm", 8,
     "its _v7 form, or the graph API's CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR"},
    {"SetRNNDescriptor(_v5)?", 8, "cudnnSetRNNDescriptor_v8"},
    {"GetRNNDescriptor", 8, "cudnnGetRNNDescriptor_v8"},

    {"RNNForward(Inference|Training)(Ex)?", 9, "cudnnRNNForward"},
    {"RNNBackwardData(Ex)?", 9, "cudnnRNNBackwardData_v8"},
    {"RNNBackwardWeights(Ex)?", 9, "cudnnRNNBackwardWeights_v8"},
    {"SetRNN(Descriptor_v6|BiasMode|MatrixMathType|PaddingMode|ProjectionLayers)", 9, "cudnnSetRNNDescriptor_v8"},
    {"GetRNN(Descriptor_v6|BiasMode|MatrixMathType|PaddingMode|ProjectionLayers)", 9, "cudnnGetRNNDescriptor_v8"},
    {"GetRNN(Workspace|TrainingReserve)Size", 9, "cudnnGetRNNTempSpaceSizes"},
    {"GetRNNParamsSize", 9, "cudnnGetRNNWeightSpaceSize"},
    {"GetRNNLinLayer(Matrix|Bias)Params", 9, "cudnnGetRNNWeightParams"},
    {"RNNSetClip", 9, "cudnnRNNSetClip_v9"},
    {"RNNGetClip", 9, "cudnnRNNGetClip_v9"},
    {"(Create|Set|Destroy)PersistentRNNPlan", 9, "cudnnBuildRNNDynamic"},
    {R"(FindRNN\w+AlgorithmEx|GetRNN\w+AlgorithmMaxCount|SetRNNAlgorithmDescriptor)", 9,
     "the algorithm argument of cudnnSetRNNDescriptor_v8"},
    {"(Create|Set|Get|Copy|Destroy)Algorithm(Descriptor|Performance)|GetAlgorithmSpaceSize|(Save|Restore)Algorithm", 9,
     "a plan's CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION in the graph API"},
    {"Ops(Infer|Train)VersionCheck", 9, "cudnnOpsVersionCheck"},
    {"Cnn(Infer|Train)VersionCheck", 9, "cudnnCnnVersionCheck"},
    {"Adv(Infer|Train)VersionCheck", 9, "cudnnAdvVersionCheck"},

    {"RNNSetClip_v8", 0, "cudnnRNNSetClip_v9"},
    {"RNNGetClip_v8", 0, "cudnnRNNGetClip_v9"},
    {"SetCTCLossDescriptor(Ex|_v8)?", 0, "cudnnSetCTCLossDescriptor_v9"},
    {"GetCTCLossDescriptor(Ex|_v8)?", 0, "cudnnGetCTCLossDescriptor_v9"},
    {"BackendInitialize", 0, "cudnnBackendCreateDescriptor"},
    {"QueryRuntimeError", 0, "nothing: it reports only on the legacy batch normalisation"},
    {R"((Find|Get)Convolution\w+Algorithm\w*)", 0, "the graph API's CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR"},
    {R"(GetConvolution\w+WorkspaceSize)", 0, "a plan's CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE in the graph API"},
    {"ConvolutionBiasActivationForward", 0, "a graph of a convolution and pointwise operations, in the graph API"},
    {"ConvolutionForward|Im2Col", 0, "the graph API's CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR"},
    {"ConvolutionBackwardData|GetFoldedConvBackwardDataDescriptors", 0,
     "the graph API's CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR"},
    {"ConvolutionBackwardFilter", 0, "the graph API's CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR"},
    {R"(ConvolutionBackwardBias|\w*Reduc(e|tion)\w+)", 0,
     "the graph API's CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR"},
    {R"(\w+Convolution\w+)", 0, "the graph API's CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR"},
    {R"(\w*FusedOps\w+)", 0, "an operation graph in the graph API, run with cudnnBackendExecute"},
    {"PoolingBackward", 0, "the graph API's CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR"},
    {R"(\w*Pooling\w+)", 0, "the graph API's CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR"},
    {R"(\w*(Activation|OpTensor)\w*|(Add|Scale)Tensor)", 0,
     "the graph API's CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR"},
    {R"((Get)?(Batch)?NormalizationBackward\w*)", 0,
     "the graph API's CUDNN_BACKEND_OPERATION_NORM_BACKWARD_DESCRIPTOR"},
    {R"((Get)?(Batch)?Normalization\w+|Derive(BN|Norm)TensorDescriptor)", 0,
     "the graph API's CUDNN_BACKEND_OPERATION_NORM_FORWARD_DESCRIPTOR"},
    {R"(\w*(Attn|SeqData)\w+)", 0, "scaled dot-product attention in the graph API"},
    {R"(\w*(Filter|TensorTransform)\w*|Transform\w+|InitTransformDest)", 0,
     "the graph API's CUDNN_BACKEND_TENSOR_DESCRIPTOR, which takes strides"},
};

}  // namespace

Replacement find_replacement(const std::string& routine) {
  for (const Rule& rule : kRules) {
    if (std::regex_match(routine, std::regex(std::string("cudnn(") + rule.routines + ")"))) {
      return {rule.removed_in, rule.advice};
    }
  }
  return {};
}

}  // namespace smelt::audit
