# Finds the libraries, so that all that is missing is named before anything is compiled.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  message(FATAL_ERROR "lance-commitd runs on Linux only. Use the container: see docs/installation.md.")
endif()

# Where the system has no h2o, deploy/install-packages.sh has unpacked one here.
set(unpacked_h2o ${PROJECT_SOURCE_DIR}/build-h2o/usr)
if(EXISTS ${unpacked_h2o})
  include(GNUInstallDirs)
  set(unpacked_h2o_libraries ${unpacked_h2o}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  include_directories(SYSTEM ${unpacked_h2o}/include)
  link_directories(${unpacked_h2o_libraries})
  list(APPEND CMAKE_INCLUDE_PATH ${unpacked_h2o}/include)
  # An installed program gets a copy of its own.
  file(GLOB h2o_files ${unpacked_h2o_libraries}/libh2o.so.*)
  install(FILES ${h2o_files} DESTINATION lib/lance-commitd)
  set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/lance-commitd)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${unpacked_h2o_libraries})
endif()

set(missing "")
foreach(header cjose/cjose.h curl/curl.h expat.h h2o.h jansson.h openssl/ssl.h
               protobuf-c/protobuf-c.h roaring/roaring.h uthash.h uv.h zlib.h zstd.h)
  unset(folder)
  find_path(folder ${header} NO_CACHE)
  if(NOT folder)
    list(APPEND missing ${header})
  endif()
endforeach()
find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  list(APPEND missing "the program protoc-c")
endif()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "These are missing: ${missing}. deploy/packages.txt names the Debian packages "
                      "that have them. The wheel needs none: see docs/installation.md.")
endif()
