# Writes OUTPUT, a C file that defines server/embedded.h's table with the content of FILES.
set(arrays "")
set(rows "")
foreach(path ${FILES})
  string(MAKE_C_IDENTIFIER "${path}" name)
  file(READ "${path}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," numbers "${hex}")
  string(APPEND arrays "static const uint8_t ${name}[] = {${numbers}0};\n")
  string(APPEND rows "    {\"${path}\", {${name}, sizeof(${name}) - 1}},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"server/embedded.h\"\n${arrays}"
                       "const struct embedded_file embedded_files[] = {\n${rows}    {0},\n};\n")
