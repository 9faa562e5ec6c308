// The part of Triton's C interface for backends that this one uses. The server's process defines the functions.
#pragma once

#include <cstddef>
#include <cstdint>

namespace smelt::serving::triton {

constexpr uint32_t kApiMajorVersion = 1;
constexpr uint32_t kConfigVersion = 1;
constexpr uint32_t kFinalResponse = 1;
constexpr uint32_t kReleaseAll = 1;
constexpr uint32_t kSequenceStart = 1;
constexpr uint32_t kSequenceEnd = 2;

struct Error;
struct Message;
struct Model;
struct Instance;
struct Request;
struct Response;
struct Input;
struct Output;

enum class ErrorCode : int { Internal = 1, InvalidArgument = 3 };
enum class Memory : int { Host = 0, PinnedHost = 1, Gpu = 2 };
enum class InstanceKind : int { Auto, Cpu, Gpu };
enum class Type : int { Invalid, Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, F32, F64, Bytes, BF16 };

extern "C" {

Error* TRITONSERVER_ErrorNew(ErrorCode code, const char* message);
const char* TRITONSERVER_ErrorMessage(Error* error);
void TRITONSERVER_ErrorDelete(Error* error);
Error* TRITONSERVER_MessageSerializeToJson(Message* message, const char** text, size_t* bytes);
Error* TRITONSERVER_MessageDelete(Message* message);
Error* TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);

Error* TRITONBACKEND_ModelRepository(Model* model, int* artifact_type, const char** folder);
Error* TRITONBACKEND_ModelVersion(Model* model, uint64_t* version);
Error* TRITONBACKEND_ModelConfig(Model* model, uint32_t config_version, Message** config);
Error* TRITONBACKEND_ModelState(Model* model, void** state);
Error* TRITONBACKEND_ModelSetState(Model* model, void* state);

Error* TRITONBACKEND_ModelInstanceModel(Instance* instance, Model** model);
Error* TRITONBACKEND_ModelInstanceKind(Instance* instance, InstanceKind* kind);
Error* TRITONBACKEND_ModelInstanceDeviceId(Instance* instance, int32_t* device);
Error* TRITONBACKEND_ModelInstanceState(Instance* instance, void** state);
Error* TRITONBACKEND_ModelInstanceSetState(Instance* instance, void* state);
Error* TRITONBACKEND_ModelInstanceReportStatistics(Instance* instance, Request* request, bool success, uint64_t start,
                                                   uint64_t run_start, uint64_t run_end, uint64_t end);
Error* TRITONBACKEND_ModelInstanceReportBatchStatistics(Instance* instance, uint64_t rows, uint64_t start,
                                                        uint64_t run_start, uint64_t run_end, uint64_t end);

Error* TRITONBACKEND_RequestFlags(Request* request, uint32_t* flags);
Error* TRITONBACKEND_RequestCorrelationId(Request* request, uint64_t* id);
Error* TRITONBACKEND_RequestCorrelationIdString(Request* request, const char** id);
Error* TRITONBACKEND_RequestInput(Request* request, const char* name, Input** input);
Error* TRITONBACKEND_RequestOutputCount(Request* request, uint32_t* count);
Error* TRITONBACKEND_RequestOutputName(Request* request, uint32_t index, const char** name);
Error* TRITONBACKEND_RequestRelease(Request* request, uint32_t flags);
Error* TRITONBACKEND_InputProperties(Input* input, const char** name, Type* type, const int64_t** shape, uint32_t* rank,
                                     uint64_t* bytes, uint32_t* piece_count);
Error* TRITONBACKEND_InputBuffer(Input* input, uint32_t piece, const void** data, uint64_t* bytes, Memory* memory,
                                 int64_t* device);

Error* TRITONBACKEND_ResponseNew(Response** response, Request* request);
Error* TRITONBACKEND_ResponseOutput(Response* response, Output** output, const char* name, Type type,
                                    const int64_t* shape, uint32_t rank);
Error* TRITONBACKEND_OutputBuffer(Output* output, void** data, uint64_t bytes, Memory* memory, int64_t* device);
Error* TRITONBACKEND_ResponseSend(Response* response, uint32_t flags, Error* error);

}  // extern "C"

}  // namespace smelt::serving::triton
