# All that it takes to build llmbench without apt or root. See docs/install.md.
name: llmbench
channels: [conda-forge]
dependencies:
  - cmake>=3.25
  - gcc=13
  - gxx=13
  - make
  - ninja
  - pkg-config
  - sysroot_linux-64=2.28

  - cli11
  - elfutils
  - fmt
  - libboost-headers
  - libcurl
  - libhwy
  - libnghttp2
  - libutf8proc
  - nlohmann_json
  - openssl=3
  - pcre2
  - re2
  - simdjson
  - spdlog>=1.15
  - yaml-cpp
  - zlib
  - zstd
