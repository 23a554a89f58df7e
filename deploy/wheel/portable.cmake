# The program that goes into the wheel. It has the same objects as lance-commitd, linked so that it
# asks for no more than glibc 2.34, which is what Amazon Linux 2023 and Red Hat 9 have.
find_library(EXPAT_ARCHIVE libexpat.a)
if(EXPAT_ARCHIVE)
  add_executable(lance-commitd-portable EXCLUDE_FROM_ALL server/cli/main.c deploy/wheel/old_glibc.c)
  target_link_libraries(lance-commitd-portable $<LINK_LIBRARY:WHOLE_ARCHIVE,${EXPAT_ARCHIVE}> server)
  target_link_options(lance-commitd-portable PRIVATE -s LINKER:--as-needed,-z,relro,-z,now)
endif()
