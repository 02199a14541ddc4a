# Finds or builds Aeron's C client and media driver, and stages them where the cgo packages look.
# The work is done when configuring; `cmake --install` copies the staged files to a prefix.
cmake_minimum_required(VERSION 3.30)
project(skein_native LANGUAGES C)

set(AERON_VERSION 1.54.0)
set(AERON_HOME "$ENV{AERON_HOME}" CACHE PATH "An installed Aeron ${AERON_VERSION}; if empty, cargo builds one")
set(pin "${PROJECT_SOURCE_DIR}/third_party/aeron")
set(stage "${pin}/build")
set(mend "Point AERON_HOME at an installation of Aeron ${AERON_VERSION}, or unset it, then run ./build.sh.")

# Sets <name>_archive and <name>_headers from what cargo reports about a crate that it has built.
function(locate_crate messages crate name component)
    string(REGEX MATCH "\"reason\":\"build-script-executed\"[^\n]*${crate}[@ ][^\n]*\"out_dir\":\"([^\"]*)\"" _ "${messages}")
    set(${name}_archive "${CMAKE_MATCH_1}/build/lib/lib${name}_static.a" PARENT_SCOPE)
    string(REGEX MATCH "\"manifest_path\":\"([^\"]*/${crate}-${AERON_VERSION})/Cargo.toml\"" _ "${messages}")
    set(${name}_root "${CMAKE_MATCH_1}/aeron" PARENT_SCOPE)
    set(${name}_headers "${CMAKE_MATCH_1}/aeron/${component}/src/main/c" PARENT_SCOPE)
endfunction()

if(AERON_HOME)
    cmake_path(ABSOLUTE_PATH AERON_HOME)
    foreach(name aeron aeron_driver)
        find_file(${name}_archive lib${name}_static.a PATHS "${AERON_HOME}/lib" "${AERON_HOME}/lib64" NO_DEFAULT_PATH NO_CACHE)
    endforeach()
    set(aeron_headers "${AERON_HOME}/include/aeron")
    set(aeron_driver_headers "${AERON_HOME}/include/aeronmd")
    set(aeron_root "${AERON_HOME}")
else()
    message(NOTICE "Building Aeron ${AERON_VERSION} with cargo, which takes about a minute the first time")
    execute_process(
        COMMAND "${CMAKE_COMMAND}" -E env "CMAKE=${CMAKE_COMMAND}"
            cargo build --release --locked --message-format=json-render-diagnostics --target-dir "${stage}/cargo"
        WORKING_DIRECTORY "${pin}"
        OUTPUT_VARIABLE messages
        COMMAND_ERROR_IS_FATAL ANY)
    locate_crate("${messages}" libaeron-sys aeron aeron-client)
    locate_crate("${messages}" libaeron_driver-sys aeron_driver aeron-driver)
endif()

foreach(file "${aeron_archive}" "${aeron_driver_archive}" "${aeron_headers}/aeronc.h" "${aeron_driver_headers}/aeronmd.h")
    if(NOT EXISTS "${file}")
        message(FATAL_ERROR "Aeron's static libraries or headers are missing (${file}, with AERON_HOME=${AERON_HOME}). ${mend}")
    endif()
endforeach()

# Aeron uses libbsd if it was there when Aeron was built.
set(system_libs -luuid -lm -ldl -lpthread)
find_library(bsd_library bsd NO_CACHE)
if(bsd_library)
    list(PREPEND system_libs -lbsd)
endif()

# The headers do not say which release they are, so ask each archive.
function(check_version archive function)
    try_run(status compiled
        SOURCE_FROM_CONTENT version.c "#include <stdio.h>\nconst char *${function}(void);\nint main(void) { return printf(\"%s\", ${function}()) < 0; }"
        NO_CACHE LINK_LIBRARIES "${archive}" ${system_libs}
        COMPILE_OUTPUT_VARIABLE log RUN_OUTPUT_VARIABLE found)
    if(NOT compiled)
        message(FATAL_ERROR "${log}\nCannot link ${archive}. ${mend}")
    elseif(NOT found STREQUAL AERON_VERSION)
        message(FATAL_ERROR "${archive} is Aeron ${found}. ${mend}")
    endif()
endfunction()
check_version("${aeron_archive}" aeron_version_text)
check_version("${aeron_driver_archive}" aeron_driver_version_text)

# Files that have not changed are left alone.
file(COPY "${aeron_headers}/" DESTINATION "${stage}/include/aeron" FILES_MATCHING PATTERN "*.h")
file(COPY "${aeron_driver_headers}/" DESTINATION "${stage}/include/aeronmd" FILES_MATCHING PATTERN "*.h")
configure_file("${aeron_archive}" "${stage}/lib/libaeron_static.a" COPYONLY)
configure_file("${aeron_driver_archive}" "${stage}/lib/libaeron_driver_static.a" COPYONLY)

list(JOIN system_libs " " AERON_SYSTEM_LIBS)
configure_file("${pin}/aeron.pc.in" "${stage}/lib/pkgconfig/aeron.pc" @ONLY)
# A linker script under a library's name, so that fixed cgo flags get whichever libraries this Aeron needs.
file(CONFIGURE OUTPUT "${stage}/lib/libaeron_system.a" CONTENT "INPUT(@AERON_SYSTEM_LIBS@)\n")
# Lets the cgo packages refuse, when compiling, a library that was staged for another version of Skein.
string(REPLACE "." ";" parts "${AERON_VERSION}")
list(POP_FRONT parts major minor patch)
file(CONFIGURE OUTPUT "${stage}/include/aeron/aeron_staged_version.h"
    CONTENT "#define AERON_STAGED_VERSION (@major@ * 10000 + @minor@ * 100 + @patch@)\n")

# Aeron's own installation leaves out its licence, without which Skein builds but does not install.
if(EXISTS "${aeron_root}/LICENSE")
    configure_file("${aeron_root}/LICENSE" "${stage}/LICENSE" COPYONLY)
endif()

install(DIRECTORY "${stage}/include" "${stage}/lib" DESTINATION .)
install(FILES "${stage}/LICENSE" DESTINATION share/licenses/skein/aeron)
install(FILES packaging/aeron.NOTICE DESTINATION share/licenses/skein/aeron RENAME NOTICE)
