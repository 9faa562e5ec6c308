smelt_library(import smelt_ir smelt_reference)
target_link_libraries(smelt_import PRIVATE smelt_templates ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
