# The only ways in which variantkit's code enters ggml or an engine:
#
#   variantkit_add_sources                  compiles more files into a target
#   variantkit_hook, variantkit_hook_text   put a statement at the start of a function, or in front of some text
#   variantkit_replace_text                 makes one of a recipe's edits
#   variantkit_replace_function             renames a function in one file, so that one of variantkit's takes its place
#
# A hook, an edit or a renaming is made in a copy of the file, which is compiled in place of the original. Unlike a patch, it
# changes neither the source tree nor the key of any other part. A function of the C or C++ library has no file to copy,
# so variantkit_replace_library_function has the linker replace it.
#
# Each of these checks what it relies on. Call them from a function that is passed to variantkit_required_change or to
# variantkit_optional_change, which decide what happens if the source does not fit. Call variantkit_apply_hooks last.

# ---- When the source does not fit

# The one line for anything that a build goes without. The builder finds it in the log.
function(variantkit_leave_out what reason)
  message(STATUS "variantkit left out ${what}: ${reason}.")
endfunction()

function(variantkit_leave_out_hints patterns)
  if(patterns)
    list(JOIN patterns ", " patterns)
    variantkit_leave_out("some compile hints" "no file matches ${patterns}")
  endif()
endfunction()

# If the source does not fit, the build stops and gives the advice.
function(variantkit_required_change variantkit_change function variantkit_advice)
  cmake_language(CALL ${function})
endfunction()

# For a change that only adds speed. If any step does not fit, all its hooks are undone, and sources that it adds after
# that step are skipped.
function(variantkit_optional_change variantkit_change function)
  get_property(files GLOBAL PROPERTY variantkit_hooked_files)
  foreach(file IN LISTS files)
    get_property(text GLOBAL PROPERTY "variantkit_text_${file}")
    set_property(GLOBAL PROPERTY "variantkit_saved_${file}" "${text}")
  endforeach()
  set(variantkit_change_is_optional TRUE)
  cmake_language(CALL ${function})
  get_property(reason GLOBAL PROPERTY variantkit_mismatch)
  if(reason)
    variantkit_leave_out("${variantkit_change}" "${reason}")
    set_property(GLOBAL PROPERTY variantkit_mismatch "")
    set_property(GLOBAL PROPERTY variantkit_hooked_files "${files}")
    foreach(file IN LISTS files)
      get_property(text GLOBAL PROPERTY "variantkit_saved_${file}")
      set_property(GLOBAL PROPERTY "variantkit_text_${file}" "${text}")
    endforeach()
  endif()
endfunction()

function(variantkit_mismatch reason)
  if(NOT variantkit_change_is_optional)
    message(FATAL_ERROR "variantkit cannot add ${variantkit_change}: ${reason}. ${variantkit_advice}")
  endif()
  get_property(earlier GLOBAL PROPERTY variantkit_mismatch)
  if(NOT earlier)
    set_property(GLOBAL PROPERTY variantkit_mismatch "${reason}")
  endif()
endfunction()

function(variantkit_mismatch_in file reason)
  file(RELATIVE_PATH shown "${CMAKE_SOURCE_DIR}" "${file}")
  variantkit_mismatch("${shown} ${reason}")
endfunction()

# ---- Checks

# The file must hold the text exactly `count` times.
function(variantkit_expect_text file wanted count)
  variantkit_read_copy("${file}" text)
  string(REPLACE "${wanted}" "${wanted}+" marked "${text}")
  string(LENGTH "${text}" length)
  string(LENGTH "${marked}" marked_length)
  math(EXPR found "${marked_length} - ${length}")
  if(NOT found EQUAL count)
    set(times "${count} times")
    if(count EQUAL 1)
      set(times once)
    endif()
    variantkit_mismatch_in("${file}" "must hold `${wanted}` exactly ${times}")
  endif()
endfunction()

# One of the files must hold the word, in code and not in a comment. `where` names them in a message.
function(variantkit_expect_use word where files)
  foreach(file IN LISTS files)
    if(EXISTS "${file}")
      file(STRINGS "${file}" lines LIMIT_COUNT 1 REGEX "^([^/]*[^A-Za-z0-9_/])?${word}([^A-Za-z0-9_]|$)")
      if(NOT lines STREQUAL "")
        return()
      endif()
    endif()
  endforeach()
  variantkit_mismatch("there is no ${word} in ${where}")
endfunction()

# ---- The ways in

function(variantkit_add_sources target)
  get_property(reason GLOBAL PROPERTY variantkit_mismatch)
  if(NOT reason)
    target_sources(${target} PRIVATE ${ARGN})
  endif()
endfunction()

function(variantkit_hook file name statement)
  variantkit_read_copy("${file}" text)
  # A definition starts in the first column, and a call does not.
  string(REGEX MATCHALL "\n([A-Za-z_][^\n;(]*[ *&])?${name}\\([^;{]*\\)[ \r\n]*{" found "${text}")
  # Definitions that begin alike are alternatives under #if. Each of them gets the hook.
  list(REMOVE_DUPLICATES found)
  list(LENGTH found count)
  if(count EQUAL 1)
    string(REPLACE "${found}" "${found} ${statement}" text "${text}")
    set_property(GLOBAL PROPERTY "variantkit_text_${file}" "${text}")
  else()
    variantkit_mismatch_in("${file}" "has ${count} definitions of ${name}, and must have one")
  endif()
endfunction()

function(variantkit_hook_text file before statement)
  variantkit_expect_text("${file}" "${before}" 1)
  variantkit_read_copy("${file}" text)
  string(REPLACE "${before}" "${statement} ${before}" text "${text}")
  set_property(GLOBAL PROPERTY "variantkit_text_${file}" "${text}")
endfunction()

function(variantkit_replace_text file old new)
  variantkit_read_copy("${file}" text)
  string(FIND "${text}" "${old}" place)
  if(place EQUAL -1)
    variantkit_mismatch_in("${file}" "does not hold `${old}`")
  endif()
  string(REPLACE "${old}" "${new}" text "${text}")
  set_property(GLOBAL PROPERTY "variantkit_text_${file}" "${text}")
endfunction()

# Gives a file the declarations that its hooks need.
function(variantkit_hook_header file header)
  variantkit_read_copy("${file}" text)
  string(FIND "${text}" "#include \"${header}\"" place)
  if(place EQUAL -1)
    string(REPLACE "#line 1 \"engine/" "#include \"${header}\"\n#line 1 \"engine/" text "${text}")
    set_property(GLOBAL PROPERTY "variantkit_text_${file}" "${text}")
  endif()
endfunction()

# If the file defines the function, variantkit defines one with the old name. If it only calls it, one with the new name.
function(variantkit_replace_function file name new_name)
  variantkit_read_copy("${file}" text)
  file(RELATIVE_PATH shown "${CMAKE_SOURCE_DIR}" "${file}")
  variantkit_expect_use(${name} "${shown}" "${file}")
  set_property(GLOBAL PROPERTY "variantkit_text_${file}" "#define ${name} ${new_name}\n${text}")
endfunction()

# Sends the targets' calls of each symbol to __wrap_SYMBOL. The linker says nothing if there are no such calls, so one of
# the files must use the function's name.
function(variantkit_replace_library_function name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" WHERE "FILES;SYMBOLS;TARGETS")
  variantkit_expect_use(${name} "${arg_WHERE}" "${arg_FILES}")
  get_property(reason GLOBAL PROPERTY variantkit_mismatch)
  if(NOT reason)
    list(TRANSFORM arg_SYMBOLS PREPEND "LINKER:--wrap=")
    set_property(TARGET ${arg_TARGETS} APPEND PROPERTY LINK_OPTIONS ${arg_SYMBOLS})
  endif()
endfunction()

# ---- The copies

function(variantkit_targets_in directory result)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    variantkit_targets_in("${child}" below)
    list(APPEND targets ${below})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# Whether the target compiles the file or, for a header, one that includes it.
function(variantkit_uses target file result)
  get_target_property(directory ${target} SOURCE_DIR)
  get_property(sources TARGET ${target} PROPERTY SOURCES)
  get_filename_component(name "${file}" NAME)
  set(${result} FALSE PARENT_SCOPE)
  foreach(source IN LISTS sources)
    get_filename_component(source "${source}" ABSOLUTE BASE_DIR "${directory}")
    set(includes "")
    if(name MATCHES "\\.h$" AND EXISTS "${source}")
      file(STRINGS "${source}" includes REGEX "^# *include *[\"<](.*/)?${name}[\">]")
    endif()
    if(source STREQUAL file OR includes)
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

function(variantkit_targets_using file result)
  variantkit_targets_in("${CMAKE_SOURCE_DIR}" targets)
  set(users "")
  foreach(target IN LISTS targets)
    variantkit_uses(${target} "${file}" is_user)
    if(is_user)
      list(APPEND users ${target})
    endif()
  endforeach()
  set(${result} "${users}" PARENT_SCOPE)
endfunction()

function(variantkit_compile_instead target file copy)
  foreach(name COMPILE_DEFINITIONS COMPILE_FLAGS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    get_property(value SOURCE "${file}" TARGET_DIRECTORY ${target} PROPERTY ${name})
    set_property(SOURCE "${copy}" TARGET_DIRECTORY ${target} PROPERTY ${name} "${value}")
  endforeach()
  get_filename_component(beside "${file}" DIRECTORY)
  set_property(SOURCE "${copy}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS "-iquote${beside}")
  set_property(SOURCE "${copy}" TARGET_DIRECTORY ${target} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  set_property(SOURCE "${file}" TARGET_DIRECTORY ${target} PROPERTY HEADER_FILE_ONLY ON)
  target_sources(${target} PRIVATE "${copy}")
endfunction()

# The text of a file's copy, with the hooks that it has so far.
function(variantkit_read_copy file result)
  get_property(files GLOBAL PROPERTY variantkit_hooked_files)
  if(NOT file IN_LIST files)
    set(text "")
    set(users "")
    if(EXISTS "${file}")
      file(READ "${file}" text)
      variantkit_targets_using("${file}" users)
      if(NOT users)
        variantkit_mismatch_in("${file}" "is compiled by no target")
      endif()
    else()
      variantkit_mismatch_in("${file}" "does not exist")
    endif()
    file(RELATIVE_PATH relative "${CMAKE_SOURCE_DIR}" "${file}")
    set_property(GLOBAL APPEND PROPERTY variantkit_hooked_files "${file}")
    set_property(GLOBAL PROPERTY "variantkit_users_${file}" "${users}")
    set_property(GLOBAL PROPERTY "variantkit_text_${file}" "#line 1 \"engine/${relative}\"\n${text}")
  endif()
  get_property(text GLOBAL PROPERTY "variantkit_text_${file}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

function(variantkit_apply_hooks)
  get_property(files GLOBAL PROPERTY variantkit_hooked_files)
  foreach(file IN LISTS files)
    file(RELATIVE_PATH relative "${CMAKE_SOURCE_DIR}" "${file}")
    set(copy "${CMAKE_BINARY_DIR}/variantkit-hooked/${relative}")
    get_property(text GLOBAL PROPERTY "variantkit_text_${file}")
    file(WRITE "${copy}.new" "${text}")
    configure_file("${copy}.new" "${copy}" COPYONLY)  # which leaves an equal file alone, so it is not compiled again
    get_property(users GLOBAL PROPERTY "variantkit_users_${file}")
    foreach(target IN LISTS users)
      if(file MATCHES "\\.h$")
        # The copy is read first, so its include guard keeps the original out, by whichever path that is included.
        target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-include${copy}>")
      else()
        variantkit_compile_instead(${target} "${file}" "${copy}")
      endif()
    endforeach()
  endforeach()
endfunction()
