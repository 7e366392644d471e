# Puts the check of origins.h into the engine's copy of cpp-httplib, and so into all of its servers, and adds the
# recipe's own statements. The builder then reads the binaries, and fails if a server lacks the check.
option(VARIANTKIT_CHECK_ORIGINS "Make the engine's servers refuse other web sites" ON)
set(VARIANTKIT_SERVER_HOOKS "[]" CACHE STRING "The recipe's server.hooks, as JSON")

function(variantkit_hook_server file before statement)
  variantkit_hook_text("${file}" "${before}" "${statement}")
  variantkit_hook_header("${file}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/origins.h")
  variantkit_hook_header("${file}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/uploads.h")
endfunction()

# The library is one header, or is split into that and a .cpp file. A copy that nothing uses is left alone.
function(variantkit_check_origins)
  file(GLOB_RECURSE copies "${CMAKE_SOURCE_DIR}/httplib.h" "${CMAKE_SOURCE_DIR}/httplib.cpp")
  foreach(file IN LISTS copies)
    file(STRINGS "${file}" definitions REGEX "Server::process_request\\(")
    if(definitions)
      variantkit_targets_using("${file}" users)
      if(users)
        variantkit_hook("${file}" Server::process_request "variantkit::OriginCheck variantkit_check(connection_closed);")
        variantkit_hook_server("${file}" "if (setup_request) { setup_request(req); }"
          "if (!variantkit_check.admits(req, strm)) return false;")
      endif()
    endif()
  endforeach()
endfunction()

function(variantkit_add_server_hooks)
  set(hooks "${VARIANTKIT_SERVER_HOOKS}")
  string(JSON count LENGTH "${hooks}")
  set(number 0)
  while(number LESS count)
    foreach(key file option before statement)
      string(JSON ${key} GET "${hooks}" ${number} ${key})
    endforeach()
    if(option STREQUAL "" OR NOT DEFINED "${option}" OR "${${option}}")
      variantkit_hook_server("${CMAKE_SOURCE_DIR}/${file}" "${before}" "${statement}")
    endif()
    math(EXPR number "${number} + 1")
  endwhile()
endfunction()

if(VARIANTKIT_CHECK_ORIGINS)
  variantkit_required_change("the check of origins" variantkit_check_origins
    "To build servers that answer every web site: -D VARIANTKIT_CHECK_ORIGINS=OFF")
endif()
variantkit_required_change("the recipe's server hooks" variantkit_add_server_hooks "Correct server.hooks in the recipe.")
