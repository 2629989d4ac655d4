llmbench_test(grpc_test
  SOURCES client_test.cpp codec_test.cpp fake_server.cpp reply_test.cpp triton_test.cpp
  LIBRARIES harness PkgConfig::nghttp2)
