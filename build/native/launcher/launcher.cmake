# What run.exe and bin\NAME.exe are copies of. Each Windows core has one, and the wheel has one for packed binaries.
file(GLOB launcher_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.c")
add_executable(variantkit-launcher ${launcher_sources})
target_compile_features(variantkit-launcher PRIVATE c_std_11)
target_compile_definitions(variantkit-launcher PRIVATE _CRT_SECURE_NO_WARNINGS)
# Its copies lie in other folders than the install's DLLs, so it may import only those of the system.
set_property(TARGET variantkit-launcher PROPERTY MSVC_RUNTIME_LIBRARY MultiThreaded)
if(MINGW)
  target_link_options(variantkit-launcher PRIVATE -static -municode)
endif()
