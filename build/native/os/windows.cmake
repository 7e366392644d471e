# os.cmake's block for Windows, with MinGW.
if(MSVC)
  message(FATAL_ERROR "variantkit's native code needs MinGW's GCC or clang, and cannot be built with MSVC.")
endif()
set(variantkit_os_sources
  windows.c windows_paths.c windows_libraries.c windows_children.c windows_servers.c windows_open_calls.c)
set(variantkit_os_libraries ws2_32 crypt32)
set(variantkit_os_baseline_flags -march=x86-64)
set(variantkit_os_limits_cpus TRUE)
set(variantkit_os_import_suffix .lib)  # MinGW and MSVC both look for it
set(variantkit_os_launcher "${variantkit_os_directory}/../launcher/launcher.cmake")

# A DLL always does.
function(variantkit_os_bind_own_functions target)
endfunction()

# Any user could create the folder \etc\ssl, so certificates are never looked for there.
function(variantkit_os_set_up_tls target major result)
  target_compile_definitions(${target} PRIVATE
    "LIBSSL=\"libssl-${major}-x64.dll\"" "LIBCRYPTO=\"libcrypto-${major}-x64.dll\"" HAS_OWN_OPENSSL HAS_NO_CERTIFICATE_FILES)
  set(${result} libssl-${major}-x64.dll libcrypto-${major}-x64.dll PARENT_SCOPE)
endfunction()

# The manifest makes arguments and narrow paths UTF-8.
function(variantkit_windows_add_manifest target)
  set(folder "${CMAKE_BINARY_DIR}/variantkit-manifest")
  get_property(is_compiled GLOBAL PROPERTY variantkit_has_manifest)
  if(NOT is_compiled)
    configure_file("${variantkit_os_directory}/windows.manifest" "${folder}/windows.manifest" COPYONLY)
    file(WRITE "${folder}/manifest.rc" "1 24 \"windows.manifest\"\n")
    get_filename_component(tools "${CMAKE_C_COMPILER}" DIRECTORY)
    find_program(VARIANTKIT_WINDRES NAMES x86_64-w64-mingw32-windres windres NAMES_PER_DIR HINTS "${tools}" REQUIRED)
    execute_process(COMMAND "${VARIANTKIT_WINDRES}" -O coff manifest.rc new.o
      WORKING_DIRECTORY "${folder}" COMMAND_ERROR_IS_FATAL ANY)
    file(COPY_FILE "${folder}/new.o" "${folder}/manifest.o" ONLY_IF_DIFFERENT)
    set_property(GLOBAL PROPERTY variantkit_has_manifest TRUE)
  endif()
  target_sources(${target} PRIVATE "${folder}/manifest.o")
endfunction()

function(variantkit_os_finish_target target)
  get_target_property(type ${target} TYPE)
  if(NOT type MATCHES "^(EXECUTABLE|(SHARED|MODULE|STATIC|OBJECT)_LIBRARY)$")
    return()
  endif()
  target_compile_definitions(${target} PRIVATE _WIN32_WINNT=0x0A00)
  # GCC aligns the stack to only 16 bytes here, and most builds of it spill AVX registers as if it were 32 or 64.
  # The assembler replaces aligned moves with unaligned ones, which are as fast. Large C++ files need big objects.
  target_compile_options(${target} PRIVATE
    "$<$<OR:$<COMPILE_LANG_AND_ID:C,GNU>,$<COMPILE_LANG_AND_ID:CXX,GNU>>:-Wa,-muse-unaligned-vector-move,-mbig-obj>")
  if(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
    return()
  endif()
  # MinGW's own libraries are linked in, so only Windows' DLLs are needed.
  target_link_options(${target} PRIVATE -static "LINKER:--no-insert-timestamp,--disable-auto-image-base")
  if(type STREQUAL "EXECUTABLE")
    # As on Linux. It also applies to threads.
    target_link_options(${target} PRIVATE "LINKER:--stack,8388608")
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    if(NOT sources MATCHES "\\.rc(;|$)")
      variantkit_windows_add_manifest(${target})
    endif()
  else()
    set_target_properties(${target} PROPERTIES PREFIX "")
    # MinGW exports all of a DLL's functions, hidden or not.
    target_link_options(${target} PRIVATE
      "LINKER:--exclude-libs,libvariantkit-os.a:libvariantkit-tls.a:libgcc_eh.a:libpthread.a:libwinpthread.a")
  endif()
  if(target MATCHES "^variantkit-(probe|selftest)$")
    target_sources(${target} PRIVATE "${variantkit_os_directory}/windows_own_program.c")
  endif()
endfunction()

function(variantkit_os_accept_any_path)
  set(source "${variantkit_os_directory}/windows_open_calls.c")
  file(STRINGS "${source}" names REGEX "^WRAP\\(")
  string(REGEX MATCHALL "WRAP\\([^,]+, [A-Za-z0-9_]+" names "${names}")
  list(TRANSFORM names REPLACE ".* (.+)" "LINKER:--wrap=\\1,--wrap=__imp_\\1")
  variantkit_link_os(${ARGN})
  # The C++ library is linked last, when it would be too late to ask for that file.
  set_property(TARGET ${ARGN} APPEND PROPERTY LINK_OPTIONS ${names} "LINKER:--undefined=__wrap_fopen")
endfunction()

# An import names its DLL, so the loader forwards all that any ggml.dll exports, and takes the rest from ggml-base.dll.
function(variantkit_os_link_packed loader selftest original functions)
  set(forwarded
    register device_register reg_count reg_get reg_by_name dev_count dev_get dev_by_name dev_by_type
    init_by_name init_by_type init_best load unload)
  list(TRANSFORM forwarded PREPEND ggml_backend_)
  set(exports "EXPORTS\nggml_backend_load_all\nggml_backend_load_all_from_path\n")
  set(original_functions "")
  file(READ "${functions}" base_functions)
  string(REGEX REPLACE "void ggml_backend_load_all[^\n]*\n" "" base_functions "${base_functions}")
  foreach(name IN LISTS forwarded)
    string(APPEND exports "${name} = \"${original}.${name}\"\n")
    string(APPEND original_functions "void ${name}(void) {}\n")
    string(REPLACE "void ${name}(void) {}\n" "" base_functions "${base_functions}")
  endforeach()
  file(CONFIGURE OUTPUT exports.def CONTENT "${exports}")
  file(CONFIGURE OUTPUT original.c CONTENT "${original_functions}")
  file(CONFIGURE OUTPUT base.c CONTENT "${base_functions}")
  add_library(ggml-base SHARED "${CMAKE_CURRENT_BINARY_DIR}/base.c")
  variantkit_os_finish_target(ggml-base)
  target_sources(${original} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/original.c")
  target_sources(${loader} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/exports.def")
  target_link_libraries(${loader} PRIVATE ${original} ggml-base)
  target_link_libraries(${selftest} PRIVATE ggml-base)
endfunction()
