# All of the build that depends on the target's operating system. It is in the key of every part.
#
# A system sets these, or leaves them empty:
#   variantkit_os_sources           implement os.h
#   variantkit_os_libraries         are what those sources need
#   variantkit_os_origin            stands for a binary's own folder in its search path
#   variantkit_os_baseline_flags    keep the wheel's programs to what the oldest CPU has
#   variantkit_os_limits_cpus       is true if os_cpu_limit() can find a limit; the linker must then have --wrap
#   variantkit_os_huge_pages        is the source that wraps posix_memalign
#   variantkit_os_import_suffix     ends the name of an import library, if shared libraries are linked through those
#   variantkit_os_launcher          is the script that defines variantkit-launcher, where run.sh cannot serve
# It also defines the functions that Linux's block has, and may replace these two.
set(variantkit_os_directory "${CMAKE_CURRENT_LIST_DIR}")

# Gives a target the flags and the name that it needs on this system. It is called last, for every target.
function(variantkit_os_finish_target target)
endfunction()

# Lets these binaries open a file by any path that the system can hold.
function(variantkit_os_accept_any_path)
endfunction()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(variantkit_os_sources posix.c posix_programs.c posix_sockets.c linux.c linux_cpu_limit.c)
  set(variantkit_os_libraries -pthread ${CMAKE_DL_LIBS})
  set(variantkit_os_origin "$ORIGIN")
  set(variantkit_os_baseline_flags "-march=$<IF:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>,x86-64,armv8-a>")
  set(variantkit_os_limits_cpus TRUE)
  set(variantkit_os_huge_pages "${variantkit_os_directory}/linux_huge_pages.c")

  # Makes a library call its own functions, even if one that was loaded earlier has the same names.
  function(variantkit_os_bind_own_functions target)
    get_target_property(type ${target} TYPE)
    string(REPLACE "_LIBRARY" "" kind ${type})
    # A linked-in C++ runtime already has -Bsymbolic, which this weaker flag would cancel.
    if(NOT CMAKE_${kind}_LINKER_FLAGS MATCHES "-Bsymbolic")
      target_link_options(${target} PRIVATE "LINKER:-Bsymbolic-functions")
    endif()
  endfunction()

  # Tells tls/library.c which OpenSSL to open, and sets `result` to the files of the pinned one that a core carries.
  function(variantkit_os_set_up_tls target major result)
    target_compile_definitions(${target} PRIVATE "LIBSSL=\"libssl.so.${major}\"" MAY_USE_SYSTEM_OPENSSL)
    set(${result} "" PARENT_SCOPE)
    # conda-forge's libraries cannot run on musl.
    include(CheckSymbolExists)
    check_symbol_exists(__GLIBC__ stdlib.h VARIANTKIT_HAS_GLIBC)
    if(VARIANTKIT_HAS_GLIBC)
      target_compile_definitions(${target} PRIVATE HAS_OWN_OPENSSL OWN_OPENSSL_NEEDS_SSE3)
      set(${result} libssl.so.${major} libcrypto.so.${major} PARENT_SCOPE)
    endif()
  endfunction()

  # For the wheel. The loader must pass for a package's libggml, and hand all other calls on to the library `original`.
  # That one is a stub at build time, and `functions` is a C file that defines ggml's functions for it.
  function(variantkit_os_link_packed loader selftest original functions)
    target_sources(${original} PRIVATE "${functions}")
    target_link_libraries(${loader} PRIVATE ${original})
    target_link_libraries(${selftest} PRIVATE ${original})
    set_target_properties(${loader} PROPERTIES SUFFIX .so.0)
  endfunction()

elseif(CMAKE_SYSTEM_NAME STREQUAL "Darwin")
  set(variantkit_os_sources posix.c posix_programs.c posix_sockets.c darwin.c darwin_cpu_features.c)
  set(variantkit_os_origin "@loader_path")

  # Mach-O does so by default.
  function(variantkit_os_bind_own_functions target)
  endfunction()

  # macOS has no OpenSSL of its own, and dlopen would look for one in the working directory.
  function(variantkit_os_set_up_tls target major result)
    target_compile_definitions(${target} PRIVATE "LIBSSL=\"libssl.${major}.dylib\"" HAS_OWN_OPENSSL)
    target_sources(${target} PRIVATE "${variantkit_os_directory}/darwin_keychain.c")
    target_link_libraries(${target} PUBLIC "-framework CoreFoundation" "-framework Security")
    # cpp-httplib would read the keychain itself, and then ignore SSL_CERT_FILE.
    target_compile_definitions(${target} INTERFACE CPPHTTPLIB_DISABLE_MACOSX_AUTOMATIC_ROOT_CERTIFICATES)
    set(${result} libssl.${major}.dylib libcrypto.${major}.dylib PARENT_SCOPE)
  endfunction()

  # The stub gets no `functions`. Mach-O would record that they are in that very file, but most are in libggml-base.
  function(variantkit_os_link_packed loader selftest original functions)
    set_target_properties(${original} PROPERTIES INSTALL_NAME_DIR @loader_path BUILD_WITH_INSTALL_NAME_DIR ON)
    add_dependencies(${loader} ${original})
    # dyld refuses a library that is older than the one that a program was linked with.
    target_link_options(${loader} PRIVATE "LINKER:-reexport_library,$<TARGET_FILE:${original}>"
      "LINKER:-compatibility_version,65535" "LINKER:-current_version,65535" "LINKER:-undefined,dynamic_lookup")
    target_link_options(${selftest} PRIVATE "LINKER:-undefined,dynamic_lookup")
    set_target_properties(${loader} PROPERTIES SUFFIX .0.dylib)
  endfunction()

elseif(CMAKE_SYSTEM_NAME STREQUAL "Windows")
  include("${variantkit_os_directory}/windows.cmake")

else()
  message(FATAL_ERROR "variantkit cannot build for ${CMAKE_SYSTEM_NAME}. It supports Linux, macOS and Windows.")
endif()

# Lets the targets call os.h. The library is static, so a binary gets only the files that it uses.
function(variantkit_link_os)
  if(NOT TARGET variantkit-os)
    list(TRANSFORM variantkit_os_sources PREPEND "${variantkit_os_directory}/" OUTPUT_VARIABLE sources)
    add_library(variantkit-os STATIC EXCLUDE_FROM_ALL ${sources})
    set_target_properties(variantkit-os PROPERTIES POSITION_INDEPENDENT_CODE ON C_STANDARD 11)
    target_link_libraries(variantkit-os PRIVATE ${variantkit_os_libraries})
  endif()
  foreach(target IN LISTS ARGN)
    # target_link_libraries would have to be called in the same form as the engine calls it.
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES variantkit-os)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
      set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_LOCAL_INTERFACE:variantkit-os>")
    endif()
  endforeach()
endfunction()
