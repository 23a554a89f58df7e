# Fails the build if LIBRARY, which is core/, needs a symbol that is neither its own nor listed here.
# So no I/O, clock, randomness, thread or JSON call gets in, not even through the C library.
cmake_minimum_required(VERSION 3.25)

set(allowed
    "protobuf_c_.*" "pb__.*" "roaring_.*" "ZSTD_.*" "crc32_z"
    "(m|c|re)alloc" "free" "abort" "exit" "qsort(_r)?" "bsearch" "l*abs"
    "mem.*" "bcmp" "str.*" "stpn?cpy" "v?snprintf" "sscanf" "to(low|upp)er" "ctype_.*"
    "(ceil|floor|round|pow|log|log2|exp|sqrt|fabs)f?"
    # What compilers, sanitizers and coverage add.
    "assert_fail" "errno_location" "stack_chk_.*" "GLOBAL_OFFSET_TABLE_" "tls_get_addr"
    "popcount.i2" "u?(div|mod|mul)o?ti[34]" "(a|ub|t|m|l)san_.*" "sanitizer_.*" "(gcov|llvm)_.*"
    "((start|stop)_+)?(sancov|asan)_.*")

function(symbols out which)
  execute_process(COMMAND ${NM} ${which} --format=just-symbols ${LIBRARY}
                  OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" names "${text}")
  list(REMOVE_DUPLICATES names)
  set(${out} ${names} PARENT_SCOPE)
endfunction()

symbols(needed --undefined-only)
symbols(defined --defined-only)
list(REMOVE_ITEM needed ${defined})
list(TRANSFORM needed REPLACE "^_+(.+)$" "\\1")
list(TRANSFORM needed REPLACE "^(.*printf)_chk$" "\\1")
list(TRANSFORM needed REPLACE "^isoc[0-9]+_(.+)$" "\\1")
foreach(pattern ${allowed})
  list(FILTER needed EXCLUDE REGEX "^(${pattern})$")
endforeach()

# A function that a header of core/ declares is core's own, and the linker reports it if missing.
file(GLOB_RECURSE sources ${CMAKE_CURRENT_LIST_DIR}/*.[ch])
set(declarations "")
foreach(source ${sources})
  file(READ ${source} text)
  if(text MATCHES "#include [\"<]((api|server|openssl|curl|sys)/[^\">]*|(jansson|uv|h2o|expat)\\.h)")
    message(FATAL_ERROR "${source} includes ${CMAKE_MATCH_1}, which core/ must not depend on")
  endif()
  if(source MATCHES "\\.h$")
    string(APPEND declarations "${text}")
  endif()
endforeach()

foreach(name ${needed})
  if(NOT declarations MATCHES "\n([A-Za-z][^\n(;/]*[ *])?${name}[(;[]")
    message(FATAL_ERROR "core/ calls ${name}. It does no I/O and has no clock, randomness or JSON; "
                        "if this is none of those, allow it in ${CMAKE_CURRENT_LIST_FILE}")
  endif()
endforeach()
