# All that it takes to build llmbench without apt or root. See docs/install.md.
name: llmbench
channels: [conda-forge]
dependencies:
  - binutils
  - cmake>=3.25
  - gcc=13
  - gxx=13
  - make
  - ninja
  - pkg-config
  - sysroot_linux-64=2.34

  - cli11
  - elfutils
  - fmt<11  # which moved fmt::join and fmt::format to other headers
  - libboost-headers
  - libcurl
  - libhwy
  - liblzma-devel
  - libnghttp2
  - libutf8proc
  - nlohmann_json
  - openssl=3
  - pcre2
  - re2
  - simdjson
  - spdlog
  - yaml-cpp
  - zlib
  - zstd
